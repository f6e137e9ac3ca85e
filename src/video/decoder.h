// Reads a network's outputs as boxes or as classes.
#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include "base/reporter.h"
#include "video/runner.h"

namespace camshaft::video {

/// Collects the boxes of one crop that are sound, of a class that is wanted, and reach its threshold.
class Sieve {
 public:
  explicit Sieve(const Config& config);

  /// Infinite for a class that is not wanted.
  [[nodiscard]] float threshold_of(int64_t class_id) const {
    if (class_id < 0 || class_id >= most_classes) return unwanted;
    return std::cmp_less(class_id, thresholds_.size()) ? thresholds_[class_id] : beyond_;
  }

  void offer(const Candidate& box, std::vector<Candidate>& boxes) const {
    if (box.score >= threshold_of(box.class_id) && box.width() >= 0 && box.height() >= 0 &&
        std::isfinite(box.area() + box.score))
      boxes.push_back(box);
  }

 private:
  static constexpr float unwanted = std::numeric_limits<float>::infinity();

  std::vector<float> thresholds_;
  float beyond_;
};

/// Each of these takes the outputs of one crop, without their batch axis.
using BoxDecoder = std::function<std::vector<Candidate>(const Outputs&)>;
using ClassDecoder = std::function<std::vector<Classification>(const Outputs&)>;

struct DecoderSetup {
  const Config& config;  // It outlives the decoder.
  Canvas canvas;
  std::span<const Port> outputs;
  Axis batch;  // The input's first.
};

/// Whether the config names a parser that has to be loaded from its library.
bool needs_custom_parser(const Config& config);

/// The decoder that the outputs' names and shapes call for. Several threads may call it at once.
BoxDecoder make_box_decoder(const DecoderSetup& setup, const Reporter& reporter);
/// The best class of each output, without its label.
ClassDecoder make_class_decoder(const DecoderSetup& setup);

}  // namespace camshaft::video
