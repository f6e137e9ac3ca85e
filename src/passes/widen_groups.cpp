// Tensor cores take a group's channels a few dozen at a time. Where groups are narrower, as in ResNeXt,
// multiplying zeros costs less than a tile that is mostly empty.
#include <algorithm>

#include "ops/conv.h"
#include "ops/strided.h"
#include "passes/rules.h"
#include "passes/storage.h"

namespace camshaft::passes {
namespace {

/// How many neighbouring groups to make into one. Each must then start at a multiple of 16 bytes.
int64_t groups_to_join(const ops::Conv& conv, int64_t channels, int64_t filters) {
  constexpr int64_t widest = 32;
  const auto bytes = channels * static_cast<int64_t>(size_of(conv.product.operands));
  for (int64_t count = widest / std::max(channels, filters); count > 1; --count) {
    if (conv.groups % count == 0 && count * bytes % 16 == 0) return count;
  }
  return 1;
}

/// Each filter keeps its weights at its own group's place among `joined`, with zeros at the others'.
Tensor block_diagonal(const Tensor& weights, int64_t groups, int64_t joined) {
  std::vector<int64_t> shape = weights.shape();
  const int64_t filters = shape[0] / groups;
  const int64_t narrow = weights.size() / shape[0];
  const int64_t wide = joined * narrow;
  shape[1] *= joined;
  Tensor result(weights.dtype(), shape);
  ops::copy_strided(weights.dtype(), std::array{groups / joined, joined, filters, narrow}, weights.data(),
                    {{filters * wide, filters * narrow, narrow, 1}}, result.data(),
                    {{joined * filters * wide, filters * wide + narrow, wide, 1}});
  return result;
}

}  // namespace

Value* widen_groups(const Site& site) {
  const Node& node = site.node();
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || (!is_half(conv->product.operands) && conv->product.operands != DType::i8))
    return nullptr;
  const Value& weights = *node.inputs[1];
  if (!weights.constant || weights.constant->size() == 0 || weights.users.size() > 1) return nullptr;
  const std::vector<int64_t>& shape = weights.constant->shape();
  // A depthwise convolution has a kernel of its own.
  const int64_t joined = shape[1] > 1 ? groups_to_join(*conv, shape[1], shape[0] / conv->groups) : 1;
  if (joined == 1) return nullptr;

  std::vector<Value*> inputs = node.inputs;
  inputs[1] = site.graph().add_constant(block_diagonal(*weights.constant, conv->groups, joined));
  return site.replacement(ops::Conv{conv->window, conv->groups / joined, conv->product}, std::move(inputs));
}

}  // namespace camshaft::passes
