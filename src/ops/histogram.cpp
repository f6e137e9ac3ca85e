#include "ops/histogram.h"

#include <cmath>

#include "base/text.h"

namespace camshaft::ops {

TensorType Histogram::infer(std::span<const TensorType> inputs) {
  ensure(inputs.size() == 1 && takes(inputs[0].dtype), "a Histogram cannot take {}", join(inputs, ", "));
  return {DType::u32, {length}};
}

void Histogram::reference(const Evaluation& call) {
  const Tensor input = call.inputs[0].converted(DType::f32);
  const std::span<uint32_t> output = call.outputs[0].values<uint32_t>();
  std::ranges::fill(output, 0);
  for (const float value : input.values<float>()) {
    uint32_t& extreme = output[std::signbit(value) ? 1 : 0];
    extreme = std::max(extreme, std::bit_cast<uint32_t>(std::abs(value)));
  }
  const uint32_t largest = std::max(output[0], output[1]);
  if (largest >= infinity_bits) return;
  for (const float value : input.values<float>())
    ++output[extremes + static_cast<int>(std::abs(value) * bins_per_unit(largest))];
}

}  // namespace camshaft::ops
