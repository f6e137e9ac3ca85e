// Detectors and classifiers on video frames, as the config files of DeepStream's nvinfer describe them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft::video {

/// The fourth byte of `rgba` and `bgra` is ignored.
enum class PixelFormat : uint8_t { rgb, bgr, rgba, bgra, gray, nv12, i420 };

enum class ColorMatrix : uint8_t { bt601, bt709, bt2020 };

struct Plane {
  const void* data = nullptr;
  int64_t stride = 0;  ///< Bytes from one row to the next; 0 if the rows have no padding.
};

/// A view of one picture. The frames of a batch may differ in every respect.
struct Frame {
  PixelFormat format = PixelFormat::rgb;
  int width = 0;
  int height = 0;
  std::array<Plane, 3> planes;  ///< NV12 has two, I420 three, and the others one.
  Memory memory = Memory::host;
  ColorMatrix matrix = ColorMatrix::bt601;  ///< For NV12 and I420.
  bool is_full_range = false;               ///< Likewise: luma spans 0 to 255 rather than 16 to 235.
};

/// In the frame's pixels.
struct Box {
  float left = 0;
  float top = 0;
  float width = 0;
  float height = 0;
};

/// Red, green, blue and opacity, from 0 to 1.
using Color = std::array<float, 4>;

struct Classification {
  int stage_id = 0;   ///< The `gie-unique-id` of the stage that found it.
  int attribute = 0;  ///< Which of the classifier's outputs it comes from.
  int class_id = 0;
  float confidence = 0;
  std::string label;  ///< Empty if the label file has none for it.
};

/// What one stage's network gave for one frame or object, without the batch axis.
struct RawOutputs {
  int stage_id = 0;
  Tensors tensors;
};

/// A detection. A classifier on whole frames puts its results on a new object of class -1 that covers the
/// frame.
struct Object {
  int stage_id = 0;
  int class_id = -1;
  float confidence = 0;
  Box box;
  std::string label;
  std::optional<size_t> parent;  ///< The index in `Findings::objects` of the one that it was found in.
  std::vector<Classification> classifications;
  std::vector<RawOutputs> raw;
  Color border_color = {1, 0, 0, 1};  ///< These two are its class's, for whoever draws it.
  std::optional<Color> background_color;
};

/// What the stages so far have found in one frame. A stage only ever appends.
struct Findings {
  std::vector<Object> objects;
  std::vector<RawOutputs> raw;
};

enum class NetworkType : uint8_t { detector, classifier, raw };
enum class ColorFormat : uint8_t { rgb, bgr, gray };
enum class ScalingFilter : uint8_t { nearest, bilinear };
enum class ClusterMode : uint8_t { group_rectangles, dbscan, nms, dbscan_nms, none };

/// The sizes that a box may have, in the frame's pixels. A maximum of 0 is no limit.
struct SizeLimits {
  int min_width = 0;
  int min_height = 0;
  int max_width = 0;
  int max_height = 0;
};

/// A `[class-attrs-...]` group.
struct ClassAttributes {
  float pre_cluster_threshold = 0.2F;
  float post_cluster_threshold = 0;
  float nms_iou_threshold = 0.3F;
  int topk = -1;  ///< Negative keeps all.
  float eps = 0;
  int group_threshold = 0;
  int min_boxes = 0;
  float dbscan_min_score = 0;
  int roi_top_offset = 0;
  int roi_bottom_offset = 0;
  SizeLimits detected;
  Color border_color = {1, 0, 0, 1};
  std::optional<Color> background_color;
};

/// What a config file says. The fields follow its keys, which docs/video.md lists.
struct Config {
  std::filesystem::path path;                 ///< The file itself, for messages.
  std::map<std::string, std::string> places;  ///< Likewise, where each key of its `property` group stands.
  int unique_id = 15;

  std::filesystem::path onnx_file;
  std::filesystem::path engine_file;
  std::filesystem::path calibration_file;
  Precision precision = Precision::fp32;
  std::vector<LayerPrecision> layer_precisions;
  int gpu_id = 0;
  int batch_size = 1;
  std::vector<int64_t> infer_dims;    ///< Channels, height and width; or none.
  std::optional<bool> channels_last;  ///< Unless set, the model's input tells.

  ColorFormat color_format = ColorFormat::rgb;
  float scale_factor = 1;
  std::vector<float> offsets;
  std::filesystem::path mean_file;
  bool maintain_aspect_ratio = false;
  bool symmetric_padding = false;
  ScalingFilter scaling_filter = ScalingFilter::nearest;

  int interval = 0;
  bool on_objects = false;  ///< `process-mode=2`
  int operate_on_id = -1;   ///< Negative for the objects of any stage.
  std::vector<int> operate_on_classes;
  SizeLimits input_objects;

  NetworkType network_type = NetworkType::detector;
  std::vector<std::vector<std::string>> labels;  ///< The label file: the fields of each line.
  bool output_tensors = false;
  std::vector<std::string> output_names;
  std::filesystem::path custom_library;
  std::string box_parser;
  std::string classifier_parser;
  float classifier_threshold = 0;
  int class_count = 0;  ///< 0 for as many as the network has.
  ClusterMode cluster_mode = ClusterMode::group_rectangles;
  std::vector<int> filter_out_classes;
  ClassAttributes all_classes;
  std::map<int, ClassAttributes> classes;

  [[nodiscard]] const ClassAttributes& attributes_of(int class_id) const {
    const auto found = classes.find(class_id);
    return found == classes.end() ? all_classes : found->second;
  }
};

/// Keys of the `property` group, with values as a file would spell them, that take the place of the file's:
/// `{{"batch-size", "4"}, {"operate-on-class-ids", "0;2"}}`. Their paths start at the working directory.
using Overrides = std::map<std::string, std::string>;

/// Reads a key file or, if it is named `.yml` or `.yaml`, YAML, and the label file that it names. Without
/// `on_log`, warnings go to stderr.
Config read_config(const std::filesystem::path& path, const Overrides& overrides = {},
                   const std::function<void(Severity, std::string_view)>& on_log = {});

/// One config at work. Use it from one thread at a time. To chain stages, pass the same findings to each in
/// turn.
class Stage {
 public:
  /// Loads the engine or, giving the reason, builds and saves it, and logs its inputs and outputs as
  /// `Severity::info`. The config decides the precision, shapes and calibration; `options` give the rest. The
  /// device "auto" or "cuda" follows `gpu-id`. The callbacks are called only until this returns.
  explicit Stage(Config config, const Options& options = {});
  Stage(Stage&& other) noexcept;
  Stage& operator=(Stage&& other) noexcept;
  ~Stage();

  [[nodiscard]] const Config& config() const;
  [[nodiscard]] const Engine& engine() const;

  /// Adds what it finds in `frames[i]`, or in the objects already in `findings[i]`, to `findings[i]`. There
  /// may be any number of frames and objects: they run `batch_size` at a time. Frames in device memory are
  /// read once `stream` has reached this point. Returns false if `interval` made it skip this call.
  bool process(std::span<const Frame> frames, std::span<Findings> findings, Stream stream = {});

  /// `process` in two halves, so that a GPU can run the next batch while the host decodes this one. The
  /// pixels and `findings` must stay where they are until the matching `finish`.
  bool submit(std::span<const Frame> frames, std::span<Findings> findings, Stream stream = {});
  /// Completes the oldest `submit` that is not yet finished, whether or not it was skipped. Any call that
  /// throws abandons all that are not.
  void finish();

  /// Empties `findings` for another use and keeps their memory. With thousands of objects this is much faster
  /// than a loop, since each frame's are still in the cache of the thread that found them.
  void clear(std::span<Findings> findings) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace camshaft::video
#pragma GCC visibility pop
