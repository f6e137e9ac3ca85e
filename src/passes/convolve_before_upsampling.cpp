// The small picture has a fraction of the pixels to multiply, and its large copy is never made.
#include <algorithm>

#include "ops/builder.h"
#include "ops/map.h"
#include "ops/views.h"
#include "passes/fusion.h"
#include "passes/products.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

/// Where each element of `part` comes from, if all that made it was repeating a smaller picture's pixels.
std::optional<Indices> repeated_pixels(const Site& site, const Value* part) {
  const auto* map = made_by<ops::Map>(part);
  if (map == nullptr || part->only_user() == nullptr || map->body.kind() != Expr::Kind::load)
    return std::nullopt;
  const Value* small = part->producer->inputs[map->body.slot()];
  std::optional<Indices> at = map->body.plain_indices();
  if (!at || small->constant || small->rank() != part->rank() || small->dtype() != part->dtype() ||
      small->shape()[1] != part->shape()[1] || (*at)[1] != counters(part->shape())[1] ||
      2 * site.count(small->shape()) > site.count(part->shape()))
    return std::nullopt;
  const auto follows_channel = [](const Dim& index) { return (index.index_mask() >> 1 & 1) != 0; };
  return std::ranges::count_if(*at, follows_channel) == 1 ? at : std::nullopt;
}

bool is_plain_pointwise(const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  return conv != nullptr && conv->is_pointwise() && node.inputs[1]->constant &&
         is_float(conv->product.operands) && !multiplies_codes(node);
}

/// For the `k`th part of the Concat that the site's convolution reads.
Value* split_off(const Site& site, size_t k, Indices at) {
  Node& node = site.node();
  const Node& concat = *node.inputs[0]->producer;
  const Node& upsampling = *concat.inputs[k]->producer;
  ops::Builder builder(site.graph(), {}, &node);
  std::vector<Value*> parts;
  std::vector<Value*> weights;
  for (Dim start = 0; Value * part : concat.inputs) {
    parts.push_back(part);
    weights.push_back(builder.slice(node.inputs[1], 1, start, part->shape()[1]));
    start += part->shape()[1];
  }

  ops::Conv conv = *node.op.as<ops::Conv>();
  Value* const early = site.add(ops::Conv{conv.window, 1, ops::Product::of(conv.product.operands)},
                                {upsampling.inputs[upsampling.op.as<ops::Map>()->body.slot()], weights[k]},
                                std::array<const Node*, 2>{&upsampling, &node});
  early->type.dtype = arithmetic_type(conv.product.operands);
  parts.erase(parts.begin() + static_cast<ptrdiff_t>(k));
  weights.erase(weights.begin() + static_cast<ptrdiff_t>(k));

  std::vector<Value*> inputs = node.inputs;
  inputs[0] = parts.size() == 1 ? parts[0] : site.add(concat.op, parts, std::array{&concat});
  inputs[1] = builder.concat(weights, 1);
  at[1] = counters(site.output()->shape())[1];
  const Expr share = Expr::load(static_cast<int>(inputs.size()), early->dtype(), at);
  inputs.push_back(early);
  conv.product.epilogue = rewrite(conv.product.epilogue, [&](const Expr& expr) {
    return expr.kind() == Expr::Kind::result ? expr + share : expr;
  });
  return site.replacement(std::move(conv), std::move(inputs), &concat);
}

}  // namespace

Value* convolve_before_upsampling(const Site& site) {
  const Node& node = site.node();
  if (!is_plain_pointwise(node)) return nullptr;
  const Value* joined = node.inputs[0];
  const auto* concat = made_by<ops::Concat>(joined);
  if (concat == nullptr || concat->axis != 1 || joined->only_user() == nullptr ||
      std::ranges::count(node.inputs, joined) > 1)
    return nullptr;
  const std::vector<Value*>& parts = joined->producer->inputs;
  const auto is_alike = [&](const Value* part) {
    return !part->constant && part->dtype() == joined->dtype() && part->shape()[1].is_constant();
  };
  if (parts.size() < 2 || !std::ranges::all_of(parts, is_alike)) return nullptr;
  for (size_t k = 0; k < parts.size(); ++k) {
    if (std::optional<Indices> at = repeated_pixels(site, parts[k]))
      return split_off(site, k, *std::move(at));
  }
  return nullptr;
}

}  // namespace camshaft::passes
