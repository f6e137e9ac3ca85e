// Grouped heads arrive as keys and values that are repeated for each head of a group. Once the group is an
// axis of its own, their size along it can be 1.
#include <algorithm>

#include "ops/attention.h"
#include "ops/map.h"
#include "ops/views.h"
#include "passes/as_views.h"
#include "passes/rules.h"
#include "passes/view_chain.h"

namespace camshaft::passes {
namespace {

/// The Map behind a factor, and its body in terms of the factor's own counters.
struct Maker {
  const Node* map;
  Expr element;
  std::vector<std::string> origins;  // Of the views between them too.

  /// Nothing if anything else reads what lies between.
  static std::optional<Maker> of(const Value* factor) {
    const std::optional<ViewChain> chain =
        factor->only_user() != nullptr ? ViewChain::ending_with(factor) : std::nullopt;
    const auto* map = chain ? chain->maker->op.as<ops::Map>() : nullptr;
    if (map == nullptr) return std::nullopt;
    return Maker{chain->maker, map->body.at(chain->at), chain->origins};
  }
};

/// The last batch axis, divided into groups and the heads within each.
struct Grouping {
  int axis;
  int64_t heads;

  [[nodiscard]] Shape divided(Shape shape) const {
    shape[axis] = shape[axis] / heads;
    shape.insert(shape.begin() + axis + 1, heads);
    return shape;
  }

  /// An expression over `shape`, as one over `divided(shape)`.
  [[nodiscard]] Expr moved(const Expr& expr, const Shape& shape) const {
    Indices at = counters(divided(shape));
    at[axis] = at[axis] * heads + at[axis + 1];
    at.erase(at.begin() + axis + 1);
    return expr.at(at);
  }

  [[nodiscard]] bool is_shared(const Maker& maker, const Value* factor) const {
    return (moved(maker.element, factor->shape()).index_mask() >> (axis + 1) & 1) == 0;
  }
};

/// The factor with one head for each group. That takes no step if its maker did nothing but repeat.
Value* once_for_each_group(const Site& site, const Grouping& grouping, const Maker& maker,
                           const Value* factor) {
  ops::Builder builder(site.graph(), maker.origins, &site.node());
  const Expr element = grouping.moved(maker.element, factor->shape());
  TensorType type = {factor->dtype(), grouping.divided(factor->shape())};
  type.shape[grouping.axis + 1] = 1;
  if (const std::optional<Indices> at =
          element.kind() == Expr::Kind::load ? element.plain_indices() : std::nullopt) {
    Value* const source = maker.map->inputs[element.slot()];
    Value* const view = source->dtype() == type.dtype && !source->constant
                            ? as_views(builder, source, *at, type.shape)
                            : nullptr;
    if (view != nullptr) return view;
  }
  return site.graph().add(ops::Map{type, element}, maker.map->inputs, maker.origins, &site.node());
}

Value* group_heads(const Site& site, const Grouping& grouping, const Maker& keys, const Maker& values) {
  Node& node = site.node();
  const Shape& shape = site.output()->shape();
  Shape scores = shape;
  scores.back() = node.inputs[1]->shape().back();
  ops::Attention attention = *node.op.as<ops::Attention>();
  attention.score = grouping.moved(attention.score, scores);
  attention.epilogue = grouping.moved(attention.epilogue, shape);

  std::vector<Value*> inputs = node.inputs;
  inputs[0] = site.add(ops::Reshape{grouping.divided(inputs[0]->shape())}, {inputs[0]}, {});
  inputs[1] = once_for_each_group(site, grouping, keys, inputs[1]);
  inputs[2] = once_for_each_group(site, grouping, values, inputs[2]);
  return site.add(ops::Reshape{shape}, {site.replacement(std::move(attention), std::move(inputs))}, {});
}

}  // namespace

Value* share_heads(const Site& site) {
  const Node& node = site.node();
  const int axis = site.output()->rank() - 3;
  if (!node.op.is<ops::Attention>() || axis < 0 || site.output()->rank() == max_rank) return nullptr;
  const Dim& heads = site.output()->shape()[axis];
  const auto has_all_heads = [&](const Value* factor) { return factor->shape()[axis] == heads; };
  if (!heads.is_constant() ||
      !std::ranges::all_of(std::span(node.inputs).first(ops::Attention::own_inputs), has_all_heads))
    return nullptr;
  const std::optional<Maker> keys = Maker::of(node.inputs[1]);
  const std::optional<Maker> values = Maker::of(node.inputs[2]);
  if (!keys || !values) return nullptr;

  constexpr int64_t largest_group = 256;
  for (Grouping grouping = {axis, std::min(heads.value(), largest_group)}; grouping.heads > 1;
       --grouping.heads) {
    if (heads % grouping.heads == 0 && grouping.is_shared(*keys, node.inputs[1]) &&
        grouping.is_shared(*values, node.inputs[2]))
      return group_heads(site, grouping, *keys, *values);
  }
  return nullptr;
}

}  // namespace camshaft::passes
