#include "video/decoder.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/numeric.h"
#include "base/text.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

/// What the built-in decoders share.
struct BoxReader {
  Sieve sieve;
  float width;
  float height;

  /// As DeepStream-Yolo does: cut to the network's input, and at least a pixel in size.
  void offer_yolo(Candidate box, std::vector<Candidate>& boxes) const {
    box = {std::clamp(box.left, 0.0F, width),
           std::clamp(box.top, 0.0F, height),
           std::clamp(box.right, 0.0F, width),
           std::clamp(box.bottom, 0.0F, height),
           box.score,
           box.class_id};
    if (box.width() >= 1 && box.height() >= 1) sieve.offer(box, boxes);
  }
};

Candidate around_centre(float x, float y, float width, float height, float score, int class_id) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2, score, class_id};
}

/// DetectNet_v2: for each class and cell of a grid, a coverage and the distances to a box's four edges.
std::vector<Candidate> decode_grid(const BoxReader& reader, const Tensor& coverage, const Tensor& edges) {
  constexpr float pixels_per_unit = 35;
  const int64_t rows = coverage.shape()[1];
  const int64_t columns = coverage.shape()[2];
  const int64_t cells = rows * columns;
  const auto stride_x = ceil_div(static_cast<int64_t>(reader.width), columns);
  const auto stride_y = ceil_div(static_cast<int64_t>(reader.height), rows);
  const auto within = [](float value, float size) {
    return value >= size ? size - 1 : std::max(value, 0.0F);
  };
  std::vector<Candidate> boxes;
  boxes.reserve(coverage.size());
  for (int class_id = 0; class_id < coverage.shape()[0]; ++class_id) {
    const float threshold = reader.sieve.threshold_of(class_id);
    const std::span scores = coverage.values<float>().subspan(class_id * cells, cells);
    const std::span distances = edges.values<float>().subspan(4 * cells * class_id, 4 * cells);
    for (int64_t row = 0, cell = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column, ++cell) {
        if (scores[cell] < threshold) continue;
        const float x = static_cast<float>(column * stride_x) + 0.5F;
        const float y = static_cast<float>(row * stride_y) + 0.5F;
        const auto distance = [&](int edge) { return pixels_per_unit * distances[edge * cells + cell]; };
        reader.sieve.offer({within(x - distance(0), reader.width), within(y - distance(1), reader.height),
                            within(x + distance(2), reader.width), within(y + distance(3), reader.height),
                            scores[cell], class_id},
                           boxes);
      }
    }
  }
  return boxes;
}

/// A fraction means that the output is of some other layout, and that its boxes would be nonsense.
int class_in(float value) {
  if (std::isnan(value) || std::abs(value) >= most_classes) return -1;
  if (value == std::floor(value)) return static_cast<int>(value);
  throw model_error("the output has {} where DeepStream-Yolo's have a class's number", value)
      .hint("export the model with DeepStream-Yolo's script, or name a parser with parse-bbox-func-name");
}

/// DeepStream-Yolo: rows of left, top, right, bottom, score and class.
std::vector<Candidate> decode_rows(const BoxReader& reader, const Tensor& output) {
  std::vector<Candidate> boxes;
  for (std::span row = output.values<float>(); row.size() >= 6; row = row.subspan(6))
    reader.offer_yolo({row[0], row[1], row[2], row[3], row[4], class_in(row[5])}, boxes);
  return boxes;
}

/// DeepStream-Yolo's earlier form: centres and sizes, scores, and classes.
std::vector<Candidate> decode_lists(const BoxReader& reader, const Tensor& places, const Tensor& scores,
                                    const Tensor& classes) {
  require(places.size() == 4 * scores.size() && classes.size() == scores.size(),
          "the outputs {}, {} and {} are not lists of boxes, scores and classes", describe(places),
          describe(scores), describe(classes));
  const std::span score = scores.values<float>();
  const std::span class_id = classes.values<float>();
  std::vector<Candidate> boxes;
  for (size_t k = 0; k < score.size(); ++k) {
    const std::span box = places.values<float>().subspan(4 * k, 4);
    reader.offer_yolo(around_centre(box[0], box[1], box[2], box[3], score[k], class_in(class_id[k])), boxes);
  }
  return boxes;
}

/// Ultralytics: a column for each anchor, with its centre, its size and a score for each class.
std::vector<Candidate> decode_columns(const BoxReader& reader, const Tensor& output, int classes) {
  const int64_t anchors = output.shape()[1];
  const auto row = [&](int number) { return output.values<float>().subspan(number * anchors, anchors); };
  std::vector<float> best(anchors, -std::numeric_limits<float>::infinity());
  std::vector<int> best_class(anchors);
  for (int class_id = 0; class_id < classes; ++class_id) {
    const std::span scores = row(4 + class_id);
#pragma omp simd
    for (int64_t k = 0; k < anchors; ++k) {
      best_class[k] += (class_id - best_class[k]) & -static_cast<int>(scores[k] > best[k]);
      best[k] = std::max(best[k], scores[k]);
    }
  }
  // A score is at most 1, but for rounding.
  if (const float highest = std::ranges::max(best); highest > 2) {
    throw model_error("the output has {} where Ultralytics' have a class's score", highest)
        .hint("for a pose model set num-detected-classes, so that its keypoints are not taken for classes");
  }
  const std::array place = {row(0), row(1), row(2), row(3)};
  std::vector<Candidate> boxes;
  for (int64_t k = 0; k < anchors; ++k)
    reader.offer_yolo(
        around_centre(place[0][k], place[1][k], place[2][k], place[3][k], best[k], best_class[k]), boxes);
  return boxes;
}

/// Recognises the outputs of each family of detectors. Each method gives no decoder if they are not its own.
class Families {
 public:
  Families(const DecoderSetup& setup, const Reporter& reporter)
      : config_(setup.config),
        ports_(setup.outputs),
        reader_{Sieve(config_), static_cast<float>(setup.canvas.width),
                static_cast<float>(setup.canvas.height)},
        reporter_(reporter) {}

  [[nodiscard]] BoxDecoder detectnet() const {
    const std::optional<size_t> coverage = named("cov");
    const std::optional<size_t> edges = named("bbox");
    if (!coverage || !edges) return nullptr;
    std::vector<int64_t> shape = shape_of(*coverage);
    if (shape.size() != 3 || std::ranges::min(shape) < 1) return nullptr;
    const int64_t classes = std::exchange(shape[0], 4 * shape[0]);
    if (shape_of(*edges) != shape) return nullptr;
    compare_class_counts(classes);
    return [reader = reader_, coverage, edges](const Outputs& outputs) {
      return decode_grid(reader, floats(outputs[*coverage]), floats(outputs[*edges]));
    };
  }

  [[nodiscard]] BoxDecoder yolo_rows() const {
    if (ports_.size() != 1 || ports_[0].axes.empty() || ports_[0].axes.back().size != 6) return nullptr;
    return [reader = reader_](const Outputs& outputs) { return decode_rows(reader, floats(outputs[0])); };
  }

  [[nodiscard]] BoxDecoder yolo_lists() const {
    // Other detectors have three such lists too, but with corners where these have centres and sizes.
    if (config_.box_parser.empty() && !(named("boxes") && named("scores") && named("classes")))
      return nullptr;
    const std::array lists = {named("boxes").value_or(0), named("scores").value_or(1),
                              named("classes").value_or(2)};
    if (ports_.size() != 3 || shape_of(lists[0]).size() != 2 || shape_of(lists[0])[1] != 4) return nullptr;
    return [reader = reader_, lists](const Outputs& outputs) {
      return decode_lists(reader, floats(outputs[lists[0]]), floats(outputs[lists[1]]),
                          floats(outputs[lists[2]]));
    };
  }

  [[nodiscard]] BoxDecoder ultralytics() const {
    const std::vector<int64_t> shape = shape_of(0);
    if (shape.size() != 2 || shape[0] < 5 || shape[1] < 1) return nullptr;
    const auto rows = static_cast<int>(shape[0] - 4);
    const int configured = config_.class_count;
    // YOLOv5 has its anchors first. A segmentation model has a second output, and rows that are not classes.
    if ((shape[0] > shape[1] && configured != rows) || ports_.size() > (configured > 0 ? 2 : 1))
      return nullptr;
    if (ports_.size() == 2 && shape_of(1).size() != 3) return nullptr;
    if (ports_.size() == 1) compare_class_counts(rows);
    return [reader = reader_, classes = configured > 0 ? std::min(configured, rows) : rows](
               const Outputs& outputs) { return decode_columns(reader, floats(outputs[0]), classes); };
  }

 private:
  static Tensor floats(const Tensor& tensor) { return tensor.converted(DType::f32); }

  [[nodiscard]] std::optional<size_t> named(std::string_view part) const {
    for (size_t k = 0; k < ports_.size(); ++k) {
      if (ports_[k].name.find(part) != std::string::npos) return k;
    }
    return std::nullopt;
  }

  /// Without the batch axis. An open size is -1.
  [[nodiscard]] std::vector<int64_t> shape_of(size_t port) const {
    std::vector<int64_t> shape;
    for (size_t axis = 1; axis < ports_[port].axes.size(); ++axis)
      shape.push_back(ports_[port].axes[axis].size);
    return shape;
  }

  void compare_class_counts(int64_t classes) const {
    if (config_.class_count == 0 || config_.class_count == classes) return;
    reporter_.warn("{}: the network has {} classes, so the first {} are detected",
                   place_of(config_, "num-detected-classes"), classes,
                   std::min<int64_t>(classes, config_.class_count));
  }

  const Config& config_;
  std::span<const Port> ports_;
  BoxReader reader_;
  const Reporter& reporter_;
};

}  // namespace

Sieve::Sieve(const Config& config)
    : beyond_(config.class_count > 0 ? unwanted : config.all_classes.pre_cluster_threshold) {
  int count = config.class_count;
  if (count == 0) {
    for (const auto& [id, attributes] : config.classes)
      count = std::max(count, std::min(id, most_classes) + 1);
    for (const int id : config.filter_out_classes) count = std::max(count, std::min(id, most_classes) + 1);
  }
  for (int id = 0; id < count; ++id) {
    const bool is_wanted = std::ranges::count(config.filter_out_classes, id) == 0;
    thresholds_.push_back(is_wanted ? config.attributes_of(id).pre_cluster_threshold : unwanted);
  }
}

bool needs_custom_parser(const Config& config) {
  if (config.network_type == NetworkType::classifier) return !config.classifier_parser.empty();
  // DeepStream-Yolo's library links TensorRT, so it would not load.
  constexpr auto built_in =
      std::to_array<std::string_view>({"", "NvDsInferParseYolo", "NvDsInferParseYoloCuda"});
  return config.network_type == NetworkType::detector && std::ranges::count(built_in, config.box_parser) == 0;
}

BoxDecoder make_box_decoder(const DecoderSetup& setup, const Reporter& reporter) {
  const Families families(setup, reporter);
  for (const auto family :
       {&Families::detectnet, &Families::yolo_rows, &Families::yolo_lists, &Families::ultralytics}) {
    if (BoxDecoder decoder = (families.*family)()) return decoder;
  }
  Error error =
      model_error("the outputs are not those of DetectNet_v2, DeepStream-Yolo or Ultralytics' YOLOv8");
  for (const Port& port : setup.outputs)
    error.detail(fmt::format("{} is {}", in_quotes(port.name), describe(port)));
  throw error.within(place_of(setup.config, "onnx-file"))
      .hint(
          "set network-type=1 for a classifier or 100 for raw tensors, or name a parser with custom-lib-path "
          "and parse-bbox-func-name; a segmentation model of Ultralytics needs num-detected-classes");
}

ClassDecoder make_class_decoder(const DecoderSetup& setup) {
  return [threshold = setup.config.classifier_threshold](const Outputs& outputs) {
    std::vector<Classification> found;
    for (size_t attribute = 0; attribute < outputs.size(); ++attribute) {
      const Tensor scores = outputs[attribute].converted(DType::f32);
      Classification best = {
          .attribute = static_cast<int>(attribute), .class_id = -1, .confidence = threshold};
      for (int class_id = 0; const float score : scores.values<float>()) {
        if (score > best.confidence) std::tie(best.class_id, best.confidence) = std::pair(class_id, score);
        ++class_id;
      }
      if (best.class_id >= 0) found.push_back(best);
    }
    return found;
  };
}

}  // namespace camshaft::video
