#include "plan/packed_size.h"

#include "base/numeric.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace camshaft::plan {

std::optional<size_t> estimate_packed_bytes(const Problem& problem, size_t width, int64_t channel_unit) {
  constexpr size_t quick_to_pack = size_t{512} << 10;
  constexpr int64_t panel = 64;
  if (!problem.op.is<ops::Conv, ops::MatMul>()) return std::nullopt;
  const std::optional<Tensor>& weights = problem.inputs[1].constant;
  if (!weights || weights->bytes() <= quick_to_pack) return std::nullopt;

  const auto* const conv = problem.op.as<ops::Conv>();
  const std::vector<int64_t>& shape = weights->shape();
  const int64_t groups = conv != nullptr ? conv->groups : 1;
  const int64_t columns = conv != nullptr ? shape[0] / groups : shape.back();
  const int64_t channels = conv != nullptr ? shape[1] : shape[shape.size() - 2];
  if (channels == 1) return std::nullopt;  // Depthwise filters are not packed in panels.

  const int64_t matrices = weights->size() / columns / channels;
  size_t bytes = width * matrices * round_up(columns, panel) * round_up(channels, channel_unit);
  bytes += sizeof(float) * groups * round_up(columns, 4 * panel);  // A bias, even if it is all zeros.
  for (const Operand& input : problem.inputs)
    bytes += input.constant && &input.constant != &weights ? input.constant->bytes() + 4 * panel : 0;
  return bytes;
}

}  // namespace camshaft::plan
