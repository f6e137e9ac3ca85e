#include <algorithm>
#include <ranges>
#include <set>

#include "ir/saturation.h"
#include "ops/histogram.h"
#include "ops/map.h"
#include "ops/product_of.h"
#include "ops/reduce.h"
#include "ops/roi_align.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "ops/suppress.h"
#include "ops/views.h"
#include "passes/logits.h"
#include "passes/magnitudes.h"
#include "passes/products.h"
#include "passes/rules.h"
#include "passes/storage.h"

namespace camshaft::passes {
namespace {

/// Whether a step stores so few elements that narrowing them would save nothing.
bool is_scalar(const Node& node) {
  constexpr int64_t few = 4;
  return !ops::is_view(node.op) && proven_at_most(product(node.output()->shape()), few);
}

/// A small filter over a raw picture takes differences of nearly equal pixels, so rounding those would cost
/// as much accuracy as rounding all the later layers together. It is also the cheapest layer to keep exact.
bool finds_edges(const Node& node) {
  constexpr int64_t most_channels = 4;
  constexpr int64_t widest = 4;
  const auto* conv = node.op.as<ops::Conv>();
  const auto is_small = [](const ops::WindowAxis& axis) {
    return axis.size > 1 && axis.span() <= widest && axis.stride < axis.size;
  };
  return conv != nullptr && conv->groups == 1 && conv->window.size() == 2 && node.inputs[1]->constant &&
         proven_at_most(node.inputs[0]->shape()[1], most_channels) &&
         std::ranges::all_of(conv->window, is_small);
}

/// The inputs of `node` that `roots` load, constants aside.
std::set<int> ids_loaded_by(std::span<const Expr> roots, const Node& node) {
  std::set<int> ids;
  for (const Expr& expr : post_order(roots)) {
    if (expr.kind() == Expr::Kind::load && !node.inputs[expr.slot()]->constant)
      ids.insert(node.inputs[expr.slot()]->id);
  }
  return ids;
}

/// The inputs by which a node ranks or places things, so that a rounding error would change what it picks.
std::vector<Value*> criteria_of(const Node& node) {
  if (node.op.is<ops::RoiAlign>()) return {node.inputs[ops::RoiAlign::regions]};
  return node.op.is<ops::Find, ops::Sort, ops::Suppress>() ? node.inputs : std::vector<Value*>();
}

/// Whether a node only moves, picks or adjusts values, so that what comes out is of a kind with what goes in.
bool passes_on(const Node& node) {
  if (const auto* reduce = node.op.as<ops::Reduce>()) {
    return std::ranges::all_of(reduce->loops.statistics, [](const Statistic& statistic) {
      return statistic.reduction == Reduction::min || statistic.reduction == Reduction::max;
    });
  }
  return ops::is_view(node.op) || node.op.is<ops::Map, ops::Concat, ops::Scatter>();
}

bool normalises(const Node& node) {
  const auto* reduce = node.op.as<ops::Reduce>();
  return reduce != nullptr && !reduce->loops.across.empty();
}

/// By value id: whether it holds scores or boxes, on their way to or from a choice among them.
std::vector<bool> find_criteria(const Graph& graph) {
  std::vector<const Value*> pending;
  for (const Node& node : graph.nodes()) std::ranges::copy(criteria_of(node), std::back_inserter(pending));
  std::vector<bool> found(graph.value_count());
  while (!pending.empty()) {
    const Value& value = *pending.back();
    pending.pop_back();
    const bool is_verdict = value.dtype() == DType::boolean;  // It leads back to what was compared.
    if (found[value.id] || value.constant || !(is_verdict || is_float(value.dtype()))) continue;
    found[value.id] = true;
    if (value.producer != nullptr && (passes_on(*value.producer) || normalises(*value.producer)))
      pending.insert(pending.end(), value.producer->inputs.begin(), value.producer->inputs.end());
    for (const Node* user : value.users) {
      if (!is_verdict && passes_on(*user)) pending.push_back(user->output());
    }
  }
  return found;
}

/// Marks the floats that a measured size is worked out from.
void mark_sources_of_sizes(const Graph& graph, std::vector<bool>& exact) {
  std::vector<bool> is_source(graph.value_count());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (!node.op.is<Measure>() && !(is_source[node.output()->id] && passes_on(node))) continue;
    for (const Value* input : node.inputs) {
      if (input->dtype() != DType::boolean) is_source[input->id] = exact[input->id] = true;
    }
  }
}

/// By value id: whether its last digit matters, because a position to load from is computed from it, or
/// because it is compared with another tensor, as in `x == max(x)`. What has no nest may do either.
std::vector<bool> find_exact_values(const Graph& graph) {
  std::vector<bool> exact = find_criteria(graph);
  mark_sources_of_sizes(graph, exact);
  for (const Node& node : graph.nodes()) {
    if (ops::is_view(node.op) || node.op.is<ops::Concat, ops::RoiAlign, ops::Histogram>()) continue;
    if (!node.op.has_nest()) {
      for (const Value* input : node.inputs) exact[input->id] = true;
      exact[node.output()->id] = true;
      continue;
    }
    for (const Expr& expr : post_order(node.nest().expressions())) {
      const bool compares = expr.is_call(Fn::equal) || expr.is_call(Fn::less) || expr.is_call(Fn::less_equal);
      if (!compares && expr.kind() != Expr::Kind::load) continue;
      const std::set<int> ids = ids_loaded_by(expr.operands(), node);
      if (compares && ids.size() < 2) continue;
      for (const int id : ids) exact[id] = true;
    }
  }
  return exact;
}

/// The operand of `expr` that FP16 would spoil, if there is one.
std::optional<Expr> delicate_operand(const Expr& expr) {
  const bool is_cast = expr.kind() == Expr::Kind::cast;
  if (!is_cast && expr.kind() != Expr::Kind::call) return std::nullopt;
  const Expr& first = expr.operands().front();
  const Expr& last = expr.operands().back();
  const auto when = [](bool holds, const Expr& operand) {
    return holds ? std::optional(operand) : std::nullopt;
  };
  if (!is_float(first.type())) return std::nullopt;
  // Quantising to a byte loses far more than FP16 does.
  if (is_cast && size_of(expr.target()) == 1 && saturated_operand(expr)) return std::nullopt;
  if (is_cast) return when(!is_float(expr.type()) && size_of(expr.type()) > 1, first);
  switch (expr.fn()) {
    // These need its units, however large it is.
    case Fn::sin:
    case Fn::cos:
    case Fn::tan:
    case Fn::floor:
    case Fn::ceil:
    case Fn::remainder:
    case Fn::modulo:
    // These need its digits, however small it is.
    case Fn::log: return first;
    case Fn::power: return when(!last.constant() || value_as<double>(*last.constant()) < 1, first);
    case Fn::divide: return when(last.kind() == Expr::Kind::load, last);
    default: return std::nullopt;
  }
}

/// Those operands, and what an ArgMax ranks, among which rounding would make ties.
std::vector<Expr> delicate_arguments(const Node& node) {
  if (!node.op.has_nest()) return {};
  std::vector<Expr> expressions = node.nest().expressions();
  if (node.op.is<ops::Reduce>() && node.output()->dtype() == DType::i64) return expressions;
  std::vector<Expr> arguments;
  for (const Expr& expr : post_order(expressions)) {
    if (const std::optional<Expr> operand = delicate_operand(expr)) arguments.push_back(*operand);
  }
  return arguments;
}

/// By value id: whether it goes into such an argument with no sum on the way.
std::vector<bool> find_delicate_values(const Graph& graph) {
  std::vector<bool> delicate(graph.value_count());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    for (const int id : ids_loaded_by(delicate_arguments(node), node)) delicate[id] = true;
    if (!delicate[node.output()->id] || !passes_on(node)) continue;
    for (const Value* input : node.inputs) delicate[input->id] = true;
  }
  return delicate;
}

/// The type that a step stores its floats in, unless they need FP32.
DType storage_for(Precision precision) {
  if (precision == Precision::fp16) return DType::f16;
  return precision == Precision::bf16 ? DType::bf16 : DType::f32;
}

/// BF16 and TF32 have FP32's range, so only the digits of coordinates hold them back.
bool can_round_factors(const Node& product, Precision precision, const Magnitudes& magnitudes) {
  if (precision == Precision::fp32) return false;
  return magnitudes.can_round_factors(product) || (precision != Precision::fp16 && !is_geometry(product));
}

void round_factors(Graph& graph, const Scheme& scheme, const Magnitudes& magnitudes,
                   const std::vector<bool>& delicate) {
  std::vector<bool> follows_product(graph.value_count());
  for (Node& node : graph.nodes()) {
    const ops::Product* product = ops::product_of(node.op);
    const bool is_first =
        std::ranges::none_of(node.inputs, [&](const Value* input) { return follows_product[input->id]; });
    follows_product[node.output()->id] = product != nullptr || !is_first;
    if (product == nullptr || product->operands != DType::f32) continue;
    const Precision precision = scheme.float_precision_of(node);
    if (!can_round_factors(node, precision, magnitudes)) continue;
    // Positions by frequencies.
    if (is_geometry(node) && (delicate[node.output()->id] || !delicate_arguments(node).empty())) continue;
    ops::Product rounded = *product;
    if (precision == Precision::tf32) {
      rounded.may_use_tf32 = true;
    } else if (precision == Precision::fp16 && is_first && finds_edges(node)) {
      rounded.may_pair_halves = true;
    } else {
      rounded.operands = storage_for(precision);
    }
    node.op = with_product(node.op, rounded);
  }
}

/// Decides from the outputs backwards which values stay FP32 in memory.
class Widths {
 public:
  Widths(const Graph& graph, const Scheme& scheme, const Magnitudes& magnitudes,
         const std::vector<bool>& delicate)
      : scheme_(scheme), rounded_anyway_(graph.value_count()), wide_(find_exact_values(graph)) {
    const std::vector<bool> shifted = find_shifted_logits(graph);
    for (const Node& node : std::views::reverse(graph.nodes())) {
      const Value& value = *node.output();
      wide_[value.id] = wide_[value.id] || works_wide(node);
      rounded_anyway_[value.id] =
          value.output_uses == 0 && !works_wide(node) &&
          std::ranges::all_of(value.users, [&](const Node* user) { return rounds(*user, value); });
      if (rounded_anyway_[value.id]) continue;
      wide_[value.id] = wide_[value.id] || value.output_uses > 0 || magnitudes.of(value).needs_fp32() ||
                        shifted[value.id] || delicate[value.id] || is_scalar(node) || is_read_wide(value);
    }
  }

  [[nodiscard]] bool is_wide(const Value& value) const { return wide_[value.id]; }

 private:
  [[nodiscard]] bool works_wide(const Node& node) const {
    return storage_for(scheme_.float_precision_of(node)) == DType::f32;
  }

  /// Whether all that `user` does with `value` begins with rounding it to half the width.
  [[nodiscard]] bool rounds(const Node& user, const Value& value) const {
    if (ops::is_view(user.op) || user.op.is<ops::Concat>()) return rounded_anyway_[user.output()->id];
    if (user.op.is<ops::Histogram>()) return true;
    const ops::Product* product = ops::product_of(user.op);
    return product != nullptr && is_half(product->operands) &&
           std::ranges::count(std::span(user.inputs).subspan(2), &value) == 0;
  }

  /// A view shares its input's memory, a part that has its Concat's type is written straight into it, and a
  /// product that stayed FP32 would have a narrow factor converted back. A step that was asked to work in
  /// FP32 is given FP32.
  [[nodiscard]] bool is_read_wide(const Value& value) const {
    return std::ranges::any_of(value.users, [&](const Node* user) {
      if (works_wide(*user)) return true;
      if (const ops::Product* product = ops::product_of(user->op)) return product->operands == DType::f32;
      return (ops::is_view(user->op) || user->op.is<ops::Concat>()) && is_wide(*user->output());
    });
  }

  const Scheme& scheme_;
  std::vector<bool> rounded_anyway_;
  std::vector<bool> wide_;
};

}  // namespace

void narrow_floats(Graph& graph, const Scheme& scheme, std::span<const Magnitude> inputs) {
  const Magnitudes magnitudes(graph, inputs);
  const std::vector<bool> delicate = find_delicate_values(graph);
  round_factors(graph, scheme, magnitudes, delicate);
  const Widths widths(graph, scheme, magnitudes, delicate);
  for (Node& node : graph.nodes()) {
    Value& value = *node.output();
    if (ops::is_view(node.op)) {
      value.type.dtype = node.inputs[0]->dtype();
    } else if (value.dtype() == DType::f32 && !widths.is_wide(value)) {
      value.type.dtype = storage_for(scheme.float_precision_of(node));
      node.op = storing(node.op, value.dtype());
    }
  }
}

}  // namespace camshaft::passes
