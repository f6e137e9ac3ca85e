// The widest tensor of an inverted residual block is then never stored. The price is multiplying the pixels
// around each tile again, which is small while the pointwise convolution has few input channels.
#include <algorithm>

#include "ir/queries.h"
#include "ops/conv_pair.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

using ops::ConvPair;

/// The node's convolution, if it has constant weights, multiplies halves and ends with nothing but an
/// activation.
const ops::Conv* as_plain_conv(const Node* node) {
  const auto* conv = node != nullptr ? node->op.as<ops::Conv>() : nullptr;
  if (conv == nullptr || conv->window.size() != 2 || conv->product.operands != DType::f16 ||
      node->inputs[0]->constant)
    return nullptr;
  const auto is_constant = [](const Value* input) { return input->constant.has_value(); };
  const auto is_load = [](const Expr& expr) { return expr.kind() == Expr::Kind::load; };
  const Expr& ending = conv->product.epilogue;
  const bool is_plain = std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_constant) &&
                        ending.type() == DType::f32 && ending.index_mask() == 0 &&
                        std::ranges::none_of(post_order(ending), is_load);
  return is_plain ? conv : nullptr;
}

bool is_modest(const ops::WindowAxis& axis) {
  return axis.dilation == 1 && axis.size <= ConvPair::widest_window &&
         axis.stride <= std::min(axis.size, ConvPair::longest_stride);
}

bool has_countable_pixels(const Site& site, const Value* picture) {
  const auto is_countable = [&](const Shape& sizes) {
    const int64_t most = product(sizes).range().most;
    return (most == Interval::unbounded ? site.count(sizes) : static_cast<double>(most)) <=
           ConvPair::most_pixels;
  };
  const Shape& shape = picture->shape();
  return is_countable({shape[0], shape[2], shape[3]}) && is_countable({shape[2], shape[3]});
}

/// A small pair gains a launch. A large one gains memory traffic, which must outweigh multiplying less well.
bool pays(const Site& site, const Value* between, int64_t input_channels, const ops::Window& window) {
  constexpr double shallow = 64 * 9;
  constexpr double small = 1e9;
  constexpr int64_t thin = 3;  // Its tiles would lie mostly outside such a picture.
  const Shape& shape = site.output()->shape();
  if (proven_at_most(shape[2], thin) || proven_at_most(shape[3], thin)) return false;
  const auto burden = static_cast<double>(input_channels * window[0].size * window[1].size);
  return burden <= shallow || burden * site.count(between->shape()) <= small;
}

Value* bias_of(const Site& site, const Node& node) {
  if (node.op.as<ops::Conv>()->product.has_bias) return node.inputs[2];
  return site.graph().add_constant(Tensor(DType::f32, {node.output()->shape()[1].value()}));
}

}  // namespace

Value* pair_convolutions(const Site& site) {
  const Node& second = site.node();
  const ops::Conv* depthwise = as_plain_conv(&second);
  if (depthwise == nullptr) return nullptr;
  const Value* between = second.inputs[0];
  const ops::Conv* pointwise = as_plain_conv(between->producer);
  if (pointwise == nullptr || between->only_user() == nullptr || between->dtype() != DType::f16)
    return nullptr;

  const Node& first = *between->producer;
  const Dim& narrow = first.inputs[0]->shape()[1];
  const Dim& wide = between->shape()[1];
  if (!pointwise->is_pointwise() || wide != depthwise->groups || site.output()->shape()[1] != wide ||
      !std::ranges::all_of(depthwise->window, is_modest))
    return nullptr;
  if (!narrow.is_constant() || narrow == 0 || narrow.value() > ConvPair::most_input_channels ||
      wide.value() < 2 * narrow.value() || wide % ConvPair::channel_unit != 0 ||
      !has_countable_pixels(site, between) || !has_countable_pixels(site, site.output()))
    return nullptr;

  if (!pays(site, between, narrow.value(), depthwise->window)) return nullptr;

  ConvPair pair = {*pointwise, *depthwise};
  pair.pointwise.product.has_bias = pair.depthwise.product.has_bias = true;
  return site.replacement(
      std::move(pair),
      {first.inputs[0], second.inputs[1], bias_of(site, second), first.inputs[1], bias_of(site, first)},
      &first);
}

}  // namespace camshaft::passes
