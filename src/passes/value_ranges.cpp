#include "passes/value_ranges.h"

#include <algorithm>

#include "ir/queries.h"
#include "ops/map.h"
#include "ops/pool.h"
#include "ops/views.h"

namespace camshaft::passes {
namespace {

/// Beyond this, the smaller part of a Concat keeps fewer than eight steps on each side of zero.
constexpr float widest_spread = 16;

/// `known` says, by value id, which of the node's inputs are never negative.
bool is_never_negative(const Node& node, const std::vector<bool>& known) {
  if (only_moves(node))
    return std::ranges::all_of(node.inputs, [&](const Value* input) { return known[input->id]; });
  if (!node.op.has_nest()) return false;

  const Nest nest = node.nest();
  ExprSet proven;
  const auto is_proven = [&](const Expr& expr) { return proven.contains(expr); };
  const auto follows = [&](const Expr& expr) -> bool {
    if (!is_float(expr.type())) return false;
    if (const std::optional<double> number = number_of(expr)) return *number >= 0;
    if (expr.kind() == Expr::Kind::load) return known[node.inputs[expr.slot()]->id];
    if (expr.kind() == Expr::Kind::result) return is_proven(nest.statistics.at(expr.slot()).element);
    if (expr.kind() == Expr::Kind::cast) return is_proven(expr.operands()[0]);
    switch (expr.fn()) {
      case Fn::abs:
      case Fn::exp:
      case Fn::sigmoid: return true;
      case Fn::max: return std::ranges::any_of(expr.operands(), is_proven);
      case Fn::min:
      case Fn::add:
      case Fn::multiply:
      case Fn::divide: return std::ranges::all_of(expr.operands(), is_proven);
      default: return false;
    }
  };
  for (const Expr& expr : post_order(nest.expressions())) {
    if (follows(expr)) proven.insert(expr);
  }
  return is_proven(nest.body);
}

/// Of a node that only moves.
ValueRange inherited(const Node& node, const std::vector<ValueRange>& known) {
  ValueRange found;
  Range whole;
  float smallest = std::numeric_limits<float>::infinity();
  bool is_complete = true;
  for (const Value* input : node.inputs) {
    const auto& [range, is_mixed] = known[input->id];
    found.is_mixed = found.is_mixed || is_mixed;
    is_complete = is_complete && range;
    if (!range) continue;
    whole = hull(whole, *range);
    smallest = std::min(smallest, range->magnitude());
  }
  found.is_mixed = found.is_mixed || smallest * widest_spread < whole.magnitude();
  if (is_complete) found.range = whole;
  return found;
}

}  // namespace

bool only_moves(const Node& node) {
  if (const auto* pool = node.op.as<ops::Pool>())
    return pool->reduction == Reduction::max && pool->epilogue.kind() == Expr::Kind::result;
  if (const auto* map = node.op.as<ops::Map>())
    return map->body.kind() == Expr::Kind::load && node.inputs.size() == 1;
  return ops::is_view(node.op) || node.op.is<ops::Concat>();
}

std::vector<ValueRange> find_value_ranges(const Graph& graph, const Ranges& named) {
  std::vector<ValueRange> found(graph.value_count());
  std::vector<bool> never_negative(graph.value_count());
  const auto look_up = [&](const Value& value) {
    const auto entry = named.find(value.name);
    if (entry == named.end()) return;
    Range range = entry->second;
    if (never_negative[value.id]) range = {0, range.magnitude()};
    found[value.id].range = range;
  };
  for (const Value* input : graph.inputs()) look_up(*input);
  for (const Node& node : graph.nodes()) {
    const Value& value = *node.output();
    if (arithmetic_type(value.dtype()) != DType::f32 || size_of(value.dtype()) == 1) continue;
    never_negative[value.id] = is_never_negative(node, never_negative);
    if (only_moves(node)) found[value.id] = inherited(node, found);
    look_up(value);
  }
  return found;
}

}  // namespace camshaft::passes
