// Neighbouring pixels are alike, and after a ReLU all inputs have one sign. So the rounding errors of a
// filter's weights add up in its result, and do not average out. Integers are therefore rounded so that the
// errors cancel: within each channel's taps, and then over the filter. The idea is SQuant's (Guo et al.,
// 2022).
#include "passes/weight_codes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/small_types.h"
#include "ir/saturation.h"

namespace camshaft::passes {
namespace {

/// Rounds one filter at a time, keeping its buffers.
class FilterRounder {
 public:
  FilterRounder(size_t channels, size_t taps)
      : taps_(taps), shortfalls_(channels * taps), ranked_(channels) {}

  /// Replaces each of `steps` with one of the two integers beside it.
  void round(std::span<float> steps) {
    steps_ = steps;
    for (size_t k = 0; k < steps.size(); ++k) {
      shortfalls_[k] = steps[k];
      steps[k] = std::nearbyint(steps[k]);
      shortfalls_[k] -= steps[k];
    }
    float total = 0;
    for (size_t channel = 0; channel < ranked_.size(); ++channel) {
      float sum = std::reduce(&shortfalls_[channel * taps_], &shortfalls_[channel * taps_] + taps_);
      while (std::abs(sum) > 0.5F) sum -= nudge(channel, std::copysign(1.0F, sum));
      ranked_[channel] = {sum, channel};
      total += sum;
    }

    const float direction = std::copysign(1.0F, total);
    const auto chosen = std::span(ranked_).first(static_cast<size_t>(std::nearbyint(std::abs(total))));
    std::ranges::nth_element(
        ranked_, ranked_.begin() + std::ssize(chosen), std::greater(),
        [&](const auto& entry) { return std::pair(entry.first * direction, entry.second); });
    for (const auto& [sum, channel] : chosen) nudge(channel, direction);
  }

 private:
  /// Moves the tap of `channel` that loses least by it one step in `direction`, which it gives back.
  float nudge(size_t channel, float direction) {
    const std::span own = std::span(shortfalls_).subspan(channel * taps_, taps_);
    const auto tap = direction > 0 ? std::ranges::max_element(own) : std::ranges::min_element(own);
    *tap -= direction;
    steps_[channel * taps_ + (tap - own.begin())] += direction;
    return direction;
  }

  size_t taps_;
  std::span<float> steps_;
  std::vector<float> shortfalls_;                 // Each weight less its code.
  std::vector<std::pair<float, size_t>> ranked_;  // Each channel's sum of those, and its number.
};

}  // namespace

float scale_to_reach(float magnitude, DType dtype) {
  constexpr float smallest = 0x1p-60F;
  return std::max(magnitude / static_cast<float>(limits_of(dtype).second), smallest);
}

CodedWeights code_weights(const Tensor& weights, int axis, DType dtype) {
  const int64_t filters = weights.shape()[axis];
  const int64_t depth = weights.size() / filters;
  const int64_t channels = axis == 0 ? weights.shape()[1] : depth;
  const int64_t filter_stride = axis == 0 ? depth : 1;
  const int64_t stride = axis == 0 ? 1 : filters;
  const auto most = static_cast<float>(limits_of(dtype).second);

  const Tensor wide = weights.converted(DType::f32);
  CodedWeights coded = {Tensor(dtype, weights.shape()), Tensor(DType::f32, {filters})};
  const std::span<float> scales = coded.scales.values<float>();
#pragma omp parallel if (weights.size() > 1 << 16)
  {
    FilterRounder rounder(channels, depth / channels);
    std::vector<float> steps(depth);
#pragma omp for
    for (int64_t filter = 0; filter < filters; ++filter) {
      const float* const from = &wide.values<float>()[filter * filter_stride];
      uint8_t* const to = &coded.codes.values<uint8_t>()[filter * filter_stride];
      for (int64_t k = 0; k < depth; ++k) steps[k] = from[k * stride];
      if (!std::ranges::all_of(steps, [](float weight) { return std::isfinite(weight); })) {
        scales[filter] = std::numeric_limits<float>::quiet_NaN();
        continue;
      }
      const auto [low, high] = std::ranges::minmax(steps);
      const float scale = scales[filter] = scale_to_reach(std::max(-low, high), dtype);
      for (float& step : steps) step = std::clamp(step / scale, -most, most);
      if (is_float(dtype)) {
        for (int64_t k = 0; k < depth; ++k) to[k * stride] = encode_small_float(dtype, steps[k]);
      } else {
        rounder.round(steps);
        for (int64_t k = 0; k < depth; ++k) to[k * stride] = static_cast<uint8_t>(static_cast<int>(steps[k]));
      }
    }
  }
  return coded;
}

}  // namespace camshaft::passes
