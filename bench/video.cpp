// Times a DetectNet_v2 config from 1080p NV12 frames in device memory to boxes, and checks the boxes:
//
//   video_bench CONFIG MODEL [SECONDS]
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <random>

#include "camshaft/camshaft.h"

namespace {

namespace fs = std::filesystem;
using namespace camshaft;
using namespace camshaft::video;

constexpr int frame_width = 1920;
constexpr int frame_height = 1080;
constexpr size_t luma_bytes = size_t{frame_width} * frame_height;
constexpr size_t batch_count = 4;    // Their frames outgrow the GPU's cache.
constexpr double int8_bound = 0.15;  // As in accuracy.py.

/// Blocks of colour at three scales, with noise. The coordinates run from 0 to 1.
std::array<float, 3> scene_at(size_t scene, float x, float y) {
  std::array<float, 3> color = {};
  for (const float cells : {7.0F, 43.0F, 211.0F, 960.0F}) {
    uint64_t hash =
        scene << 40 ^ static_cast<uint64_t>(x * cells) << 20 ^ static_cast<uint64_t>(y * cells * 9 / 16);
    for (float& level : color) {
      hash = (hash ^ hash >> 29 ^ 1) * 0x9e3779b97f4a7c15;
      level += static_cast<float>(hash >> 58);
    }
  }
  return color;
}

/// In BT.601's limited range.
std::vector<uint8_t> nv12_of(size_t scene) {
  std::vector<uint8_t> bytes(luma_bytes * 3 / 2);
  for (int y = 0; y < frame_height; ++y) {
    for (int x = 0; x < frame_width; ++x) {
      const auto [red, green, blue] =
          scene_at(scene, static_cast<float>(x) / frame_width, static_cast<float>(y) / frame_height);
      bytes[y * frame_width + x] =
          static_cast<uint8_t>(16.5F + 0.257F * red + 0.504F * green + 0.098F * blue);
      const float chroma = x % 2 == 0 ? -0.148F * red - 0.291F * green + 0.439F * blue
                                      : 0.439F * red - 0.368F * green - 0.071F * blue;
      bytes[luma_bytes + y / 2 * frame_width + x] = static_cast<uint8_t>(128.5F + chroma);
    }
  }
  return bytes;
}

Frame frame_at(const void* bytes, Memory memory) {
  return {PixelFormat::nv12,
          frame_width,
          frame_height,
          {{{bytes}, {static_cast<const uint8_t*>(bytes) + luma_bytes}}},
          memory};
}

/// Scenes that are not among those timed, as the network takes them.
void write_calibration_data(const Config& config, const std::vector<int64_t>& shape, const fs::path& folder) {
  fs::create_directories(folder);
  const int64_t height = shape[2];
  const int64_t width = shape[3];
  for (size_t scene = 1000; scene < 1004; ++scene) {
    Tensor sample(DType::f32, {1, 3, height, width});
    for (int64_t pixel = 0; pixel < height * width; ++pixel) {
      const auto [y, x] = std::div(pixel, width);
      const auto color = scene_at(scene, static_cast<float>(x) / static_cast<float>(width),
                                  static_cast<float>(y) / static_cast<float>(height));
      for (int channel = 0; channel < 3; ++channel)
        sample.values<float>()[channel * height * width + pixel] = color.at(channel) * config.scale_factor;
    }
    replace_file(folder / fmt::format("{}.npy", scene),
                 npy_header(DType::f32, sample.shape())
                     .append(reinterpret_cast<const char*>(sample.data()), sample.bytes()));
  }
}

const Tensor& output_named(const Findings& findings, std::string_view part) {
  const Tensors& tensors = findings.raw.at(0).tensors;
  return std::ranges::find_if(tensors,
                              [&](const auto& entry) { return entry.first.find(part) != std::string::npos; })
      ->second;
}

/// In the network's pixels.
struct Proposal {
  int class_id;
  float score;
  float left, top, right, bottom;

  [[nodiscard]] float area() const { return (right - left) * (bottom - top); }
};

float overlap_of(const Proposal& a, const Proposal& b) {
  const float shared = std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F) *
                       std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

std::vector<Proposal> proposals_in(const Findings& findings, const std::vector<int64_t>& input) {
  const Tensor& coverage = output_named(findings, "cov");
  const std::span edges = output_named(findings, "bbox").values<float>();
  const int64_t columns = coverage.shape()[2];
  const int64_t cells = coverage.shape()[1] * columns;
  std::vector<Proposal> proposals;
  for (int64_t k = 0; k < coverage.size(); ++k) {
    const int64_t class_id = k / cells;
    const int64_t cell = k % cells;
    const auto edge = [&](int side) {
      const int64_t size = input[3 - side % 2];
      const int64_t step = (size - 1) / coverage.shape()[2 - side % 2] + 1;
      const float centre =
          static_cast<float>((side % 2 == 0 ? cell % columns : cell / columns) * step) + 0.5F;
      const float place = centre + (side < 2 ? -35.0F : 35.0F) * edges[(4 * class_id + side) * cells + cell];
      return place >= static_cast<float>(size) ? static_cast<float>(size - 1) : std::max(place, 0.0F);
    };
    proposals.push_back(
        {static_cast<int>(class_id), coverage.values<float>()[k], edge(0), edge(1), edge(2), edge(3)});
  }
  return proposals;
}

/// The decoding and NMS, written as plainly as can be.
std::vector<Object> plain_decode(const Config& config, const std::vector<int64_t>& input,
                                 const Findings& findings) {
  std::vector<Proposal> all = proposals_in(findings, input);
  std::ranges::stable_sort(all, {}, [](const Proposal& box) { return std::pair(box.class_id, -box.score); });
  const float across = frame_width / static_cast<float>(input[3]);
  const float down = frame_height / static_cast<float>(input[2]);
  std::vector<Proposal> kept;
  std::vector<Object> objects;
  for (const Proposal& box : all) {
    const ClassAttributes& attributes = config.attributes_of(box.class_id);
    const auto suppresses = [&](const Proposal& better) {
      return better.class_id == box.class_id && overlap_of(box, better) > attributes.nms_iou_threshold;
    };
    if (box.score < attributes.pre_cluster_threshold || box.right < box.left || box.bottom < box.top ||
        std::ranges::any_of(kept, suppresses))
      continue;
    kept.push_back(box);
    objects.push_back({.class_id = box.class_id,
                       .confidence = box.score,
                       .box = {box.left * across, box.top * down, (box.right - box.left) * across,
                               (box.bottom - box.top) * down}});
  }
  return objects;
}

bool is_same_object(const Object& a, const Object& b) {
  return a.class_id == b.class_id && a.confidence == b.confidence &&
         std::max({std::abs(a.box.left - b.box.left), std::abs(a.box.top - b.box.top),
                   std::abs(a.box.width - b.box.width), std::abs(a.box.height - b.box.height)}) < 0.01F;
}

double relative_error(const Tensor& found, const Tensor& expected) {
  double error = 0;
  double size = 0;
  for (int64_t k = 0; k < expected.size(); ++k) {
    error += std::pow(found.values<float>()[k] - expected.values<float>()[k], 2);
    size += std::pow(expected.values<float>()[k], 2);
  }
  return std::sqrt(error / size);
}

class Benchmark {
 public:
  Benchmark(Config config, const fs::path& scratch) : config_(std::move(config)) {
    for (size_t scene = 0; scene < batch_count * config_.batch_size; ++scene)
      pictures_.push_back(nv12_of(scene));
    Config exact = config_;
    exact.precision = Precision::fp32;
    exact.output_tensors = true;
    exact.engine_file = scratch / "cpu.engine";
    Stage cpu(exact, {.device = "cpu"});
    cpu.process(std::array{frame_at(pictures_[0].data(), Memory::host)}, std::span(&on_cpu_, 1));
    input_ = cpu.engine().inputs()[0].usual_shape();

    config_.engine_file = scratch / "gpu.engine";
    config_.calibration_file = scratch / "calibration";
    write_calibration_data(config_, input_, config_.calibration_file);
    stage_.emplace(config_, Options{.device = "cuda"});
    for (const std::vector<uint8_t>& picture : pictures_) {
      memory_.push_back(stage_->engine().allocate(picture.size()));
      stage_->engine().upload(memory_.back().get(), picture.data(), picture.size());
      frames_.push_back(frame_at(memory_.back().get(), Memory::device));
    }
    findings_.resize(frames_.size());
  }

  void time(double seconds) {
    fmt::print("{} in {} at batch {}, from {}x{} NV12 in device memory to boxes\n",
               stage_->engine().device_name(), name_of(stage_->engine().precision()), config_.batch_size,
               frame_width, frame_height);
    const auto in_one_call = [&](size_t batch) {
      stage_->process(frames_of(batch), fresh_findings_of(*stage_, batch));
    };
    fmt::print("  process:                  {:6.0f} frames a second\n",
               frames_per_second(seconds, 0, 1, in_one_call));
    fmt::print("  submit and finish:        {:6.0f} frames a second\n", overlapped(*stage_, seconds, 0, 1));
    Stage second(config_, {.device = "cuda"});
    std::future<double> beside =
        std::async(std::launch::async, [&] { return overlapped(second, seconds, 1, 2); });
    const double own = overlapped(*stage_, seconds, 0, 2);
    fmt::print("  likewise, on two threads: {:6.0f} frames a second\n", own + beside.get());
  }

  /// Whether the boxes of the last timed runs are right.
  bool check() {
    config_.output_tensors = true;
    std::vector<Findings> raw(frames_.size());
    Stage(config_, {.device = "cuda"}).process(frames_, raw);
    size_t boxes = 0;
    size_t right = 0;
    for (size_t k = 0; k < frames_.size(); ++k) {
      boxes += findings_[k].objects.size();
      right += std::ranges::equal(findings_[k].objects, plain_decode(config_, input_, raw[k]), is_same_object)
                   ? 1
                   : 0;
    }
    const double error =
        std::max(relative_error(output_named(raw[0], "cov"), output_named(on_cpu_, "cov")),
                 relative_error(output_named(raw[0], "bbox"), output_named(on_cpu_, "bbox")));
    fmt::print("  {} boxes a frame; on {} of {} frames they equal a plain decode of the outputs\n",
               boxes / frames_.size(), right, frames_.size());
    fmt::print(
        "  first frame: {} boxes, and {} on the CPU in fp32; the outputs' relative error is {:.3f} (bound "
        "{})\n",
        findings_[0].objects.size(), on_cpu_.objects.size(), error, int8_bound);
    return boxes > 0 && right == frames_.size() && error <= int8_bound;
  }

 private:
  [[nodiscard]] std::span<const Frame> frames_of(size_t batch) const {
    return std::span(frames_).subspan(batch * config_.batch_size, config_.batch_size);
  }

  std::span<Findings> fresh_findings_of(const Stage& stage, size_t batch) {
    const std::span findings = std::span(findings_).subspan(batch * config_.batch_size, config_.batch_size);
    stage.clear(findings);
    return findings;
  }

  /// With the host one batch behind the GPU.
  double overlapped(Stage& stage, double seconds, size_t first, size_t stride) {
    stage.submit({}, {});
    const double rate = frames_per_second(seconds, first, stride, [&](size_t batch) {
      stage.submit(frames_of(batch), fresh_findings_of(stage, batch));
      stage.finish();
    });
    stage.finish();
    return rate;
  }

  /// Takes every `stride`th batch in turn. The rate is that of the whole time, after a warm-up of a fifth of
  /// it.
  template <class Step>
  double frames_per_second(double seconds, size_t first, size_t stride, const Step& step) {
    double rate = 0;
    for (const double length : {seconds / 5, seconds}) {
      const auto start = std::chrono::steady_clock::now();
      double done = 0;
      for (double elapsed = 0; elapsed < length; rate = done / elapsed) {
        for (size_t batch = first; batch < batch_count; batch += stride, done += config_.batch_size)
          step(batch);
        elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      }
    }
    return rate;
  }

  Config config_;
  std::vector<std::vector<uint8_t>> pictures_;
  std::vector<int64_t> input_;
  Findings on_cpu_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<Frame> frames_;
  std::vector<Findings> findings_;
  std::optional<Stage> stage_;
};

}  // namespace

int main(int count, char** words) {
  const double seconds = count == 4 ? std::strtod(words[3], nullptr) : 2;
  if (count < 3 || count > 4 || seconds <= 0) {
    std::fputs("usage: video_bench CONFIG MODEL [SECONDS]\n", stderr);
    return 2;
  }
  fs::path scratch;
  bool is_right = false;
  try {
    scratch = fs::temp_directory_path() / fmt::format("camshaft-video-{:08x}", std::random_device()());
    Benchmark benchmark(read_config(words[1], {{"onnx-file", words[2]}}), scratch);
    benchmark.time(seconds);
    is_right = benchmark.check();
    if (!is_right) std::puts("WRONG");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  std::error_code ignored;
  fs::remove_all(scratch, ignored);
  return is_right ? 0 : 1;
}
