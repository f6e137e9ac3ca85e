#include "passes/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/queries.h"
#include "ops/determinant.h"
#include "ops/map.h"
#include "ops/product_of.h"
#include "ops/roi_align.h"
#include "ops/scan.h"
#include "ops/views.h"
#include "passes/products.h"
#include "passes/rewriter.h"

namespace camshaft::passes {
namespace {

using Kind = Magnitude::Kind;

/// Ordinary activations reach well beyond 1, so a scale leaves them room below FP16's 65504.
constexpr double largest_scale = 4096;
constexpr int64_t deepest_geometry = 4;
/// Products of two activations may share a sign, and more than this many then add up to over 65504.
constexpr double most_correlated_terms = 1023;

/// A product of two codes that are near the ends of their type. Scales bring such a sum back to its true
/// size.
double scale_of_coded_sum(DType operands) { return is_float(operands) ? 448.0 * 448 : 127.0 * 127; }

/// A sum of codes, perhaps corrected for zero points by integers that would otherwise pass for coordinates.
bool is_integer_sum(const Expr& expr) {
  return expr.type() == DType::i64 && std::ranges::any_of(post_order(expr), [](const Expr& part) {
           return part.kind() == Expr::Kind::result && !is_float(part.type());
         });
}

/// FP16 has infinities too, so they count for nothing.
Magnitude of_number(double number) { return {Kind::constant, std::isfinite(number) ? std::abs(number) : 0}; }

Magnitude of_constant(const Tensor& tensor) {
  const Tensor wide = tensor.converted(DType::f32);
  const std::span<const float> values = wide.values<float>();
  // Finite floats without their signs are ordered as their bits are, and integers vectorise.
  int32_t largest_bits = 0;
  const int64_t count = wide.size();
#pragma omp parallel for simd reduction(max : largest_bits) if (parallel : count > 1 << 18)
  for (int64_t i = 0; i < count; ++i) {
    const int32_t bits = std::bit_cast<int32_t>(values[i]) & 0x7fffffff;
    largest_bits = std::max(largest_bits, bits < 0x7f800000 ? bits : 0);
  }
  const double largest = std::bit_cast<float>(largest_bits);
  // Nothing learned lands on halves; grids of anchors and pixel centres do.
  const auto is_half = [](float value) { return std::floor(value * 2) == value * 2; };
  const bool is_grid = size_of(tensor.dtype()) > 1 && values.size() > 4 && largest >= 8 &&
                       largest <= Half::largest && std::ranges::all_of(values, is_half);
  return is_grid ? Magnitude{Kind::coordinate} : Magnitude{Kind::constant, largest};
}

/// Integers wider than a byte are sizes, indices or positions.
Magnitude of_input(DType dtype) {
  return {!is_float(dtype) && size_of(dtype) > 1 ? Kind::coordinate : Kind::ordinary};
}

/// A sum of the two, or either of them.
Magnitude either(const Magnitude& a, const Magnitude& b) {
  if (a.kind == Kind::constant && b.kind != Kind::constant) return either(b, a);
  // Adding a constant that FP16 can hold moves a value without stretching it.
  if (a.kind != Kind::constant && b.kind == Kind::constant && b.scale < Half::largest / 2)
    return {a.kind, std::max(a.scale, std::min(b.scale, 1.0))};
  return {std::max(a.kind, b.kind), std::max(a.scale, b.scale)};
}

Magnitude times(const Magnitude& a, const Magnitude& b) {
  const auto [lesser, greater] = std::minmax(a.kind, b.kind);
  if (lesser != Kind::constant && (a.kind == Kind::norm) != (b.kind == Kind::norm)) return {};
  // Interpolation weights are made from coordinates, but what they weigh is not one.
  const bool is_weighted = lesser == Kind::ordinary && greater == Kind::coordinate;
  return {is_weighted ? Kind::ordinary : greater, a.scale * b.scale};
}

Magnitude over(const Magnitude& a, const Magnitude& b) {
  if (b.kind == Kind::constant) return {a.kind, b.scale > 0 ? a.scale / b.scale : a.scale};
  if (a.kind == Kind::constant) return {Kind::norm};
  // A window's sum over its count, or a value over its norm.
  if (b.kind == Kind::coordinate) return {a.kind, a.scale > Half::largest ? a.scale : 1};
  if (b.kind != Kind::ordinary) return {};
  return {a.kind, b.scale > 0 ? a.scale / b.scale : a.scale};
}

Magnitude raised(const Magnitude& base, std::optional<double> exponent) {
  if (exponent && base.kind == Kind::constant) return of_number(std::pow(base.scale, *exponent));
  if (!exponent || *exponent > 1) return {Kind::unbounded};
  if (base.kind >= Kind::norm || *exponent < 0) return {Kind::norm};
  return {base.kind, std::pow(base.scale, *exponent)};
}

/// The open size that `expr` is, as a float.
std::optional<Dim> size_in(const Expr& expr) {
  if (expr.kind() != Expr::Kind::cast || expr.index_mask() != 0) return std::nullopt;
  const Expr& integer = expr.operands()[0];
  return integer.kind() == Expr::Kind::integer ? std::optional(integer.dim()) : std::nullopt;
}

/// `value` once `min` or `max` has held it to a number.
Magnitude clamped(Fn fn, const Magnitude& value, double limit) {
  const bool is_open = fn == Fn::min ? limit > largest_scale : limit < -largest_scale;
  if (is_open) return value;
  // What is unbounded is so upwards.
  const bool tames = fn == Fn::min && value.kind == Kind::unbounded;
  return either(tames ? Magnitude{} : value, of_number(limit));
}

Magnitude of_call(const Expr& call, const Magnitude& a, const Magnitude& b) {
  const Expr& first = call.operands().front();
  const Expr& last = call.operands().back();
  if (call.type() == DType::boolean) return {};
  switch (call.fn()) {
    case Fn::negate:
    case Fn::abs:
    case Fn::floor:
    case Fn::ceil:
    case Fn::round: return a;
    case Fn::sqrt: return raised(a, 0.5);
    case Fn::power: return raised(a, number_of(last));
    case Fn::exp:
    case Fn::sinh:
    case Fn::cosh: return {Kind::unbounded};
    case Fn::multiply: return first == last ? raised(a, 2) : times(a, b);
    case Fn::divide: return over(a, b);
    case Fn::subtract:
      return last.is_call(Fn::floor) && last.operands()[0] == first ? of_number(1) : either(a, b);
    case Fn::min:
    case Fn::max:
      if (const std::optional<double> limit = number_of(last)) return clamped(call.fn(), a, *limit);
      if (const std::optional<double> limit = number_of(first)) return clamped(call.fn(), b, *limit);
      return either(a, b);
    default: return call.operands().size() == 1 ? Magnitude{} : either(a, b);
  }
}

/// Whether what a node makes of features is still features. Exponentials begin a softmax.
bool keeps_features(const Node& node) {
  if (const auto* map = node.op.as<ops::Map>()) {
    return is_float(node.output()->dtype()) &&
           std::ranges::none_of(post_order(map->body), [](const Expr& e) { return e.is_call(Fn::exp); });
  }
  return ops::is_view(node.op) || node.op.is<ops::Concat>();
}

/// What `value` holds all the elements of, in some order.
const Value* before_rearranging(const Value* value) {
  while (value->producer != nullptr && value->producer->op.is<ops::Reshape, ops::Transpose>())
    value = value->producer->inputs[0];
  return value;
}

}  // namespace

bool is_geometry(const Node& product) {
  return product.op.is<ops::MatMul>() && proven_at_most(product.inputs[0]->shape().back(), deepest_geometry);
}

bool Magnitude::may_leave_range() const {
  const double limit = kind == Kind::constant ? Half::largest : largest_scale;
  return kind >= Kind::norm || scale > limit || (scale > 0 && scale < Half::least_normal);
}

Magnitude magnitude_of(const Tensor& constant) { return of_constant(constant); }

Magnitudes::Magnitudes(const Graph& graph, std::span<const Magnitude> inputs)
    : sizes_(typical_sizes(graph.signature())),
      known_(graph.value_count()),
      is_feature_(graph.value_count()) {
  for (size_t port = 0; port < graph.inputs().size(); ++port) {
    const Value& input = *graph.inputs()[port];
    known_[input.id] = inputs.empty() || !is_float(input.dtype()) ? of_input(input.dtype()) : inputs[port];
  }
  for (const Node& node : graph.nodes()) {
    for (const Value* input : node.inputs) {
      if (input->constant && !known_[input->id]) known_[input->id] = of_constant(*input->constant);
    }
    known_[node.output()->id] = of_result(node);
    const auto is_feature = [&](const Value* input) -> bool { return is_feature_[input->id]; };
    is_feature_[node.output()->id] = ops::product_of(node.op) != nullptr ||
                                     (std::ranges::any_of(node.inputs, is_feature) && keeps_features(node));
  }
}

double Magnitudes::terms_in(const Dim& count) const {
  const double feared = std::min(static_cast<double>(count.range().most), 2 * largest_scale);
  return std::max(static_cast<double>(count.evaluate(sizes_)), feared);
}

/// A Gram matrix, or the keys by the values of linear attention: no weights scale such a sum to its length.
bool Magnitudes::correlates_features(const Node& product) const {
  const Value* a = product.inputs[0];
  const Value* b = product.inputs[1];
  if (!product.op.is<ops::MatMul>()) return false;
  return before_rearranging(a) == before_rearranging(b) ||
         (is_feature_[a->id] && is_feature_[b->id] && terms_in(a->shape().back()) > most_correlated_terms);
}

bool Magnitudes::can_round_factors(const Node& product) const {
  const Magnitude& a = of(*product.inputs[0]);
  const Magnitude& b = of(*product.inputs[1]);
  if (a.may_leave_range() || b.may_leave_range()) return false;
  return !(a.needs_fp32() || b.needs_fp32()) || !is_geometry(product);
}

Magnitude Magnitudes::of_product(const Node& node) const {
  const ops::Product& product = *ops::product_of(node.op);
  if (multiplies_codes(node)) {
    const Magnitude sum = {Kind::ordinary, scale_of_coded_sum(product.operands)};
    return of_expression(product.epilogue, node, std::array{sum});
  }
  // Trained weights keep activations ordinary. Only what is far out of range is taken to stay so.
  Magnitude sum;
  if (!can_round_factors(node)) {
    const auto extreme = [](double scale) {
      return scale > Half::largest || (scale > 0 && scale < Half::least_normal) ? scale : 1;
    };
    sum = {Kind::coordinate, extreme(of(*node.inputs[0]).scale) * extreme(of(*node.inputs[1]).scale)};
  }
  if (correlates_features(node)) sum.kind = Kind::unbounded;
  if (product.has_bias) sum = either(sum, of(*node.inputs[2]));
  return of_expression(product.epilogue, node, std::array{sum});
}

Magnitude Magnitudes::of_result(const Node& node) const {
  if (ops::is_view(node.op) || node.op.is<ops::RoiAlign>()) return of(*node.inputs[0]);
  if (node.op.is<ops::Determinant>()) return {Kind::unbounded};
  if (const auto* scan = node.op.as<ops::Scan>()) {
    Magnitude total = of(*node.inputs[0]);
    if (scan->kind == ops::Scan::Kind::product) total.kind = Kind::unbounded;
    if (scan->kind == ops::Scan::Kind::sum) total.scale *= terms_in(node.output()->shape()[1]);
    return total;
  }
  if (ops::product_of(node.op) != nullptr) return of_product(node);
  if (!node.op.has_nest()) {
    Magnitude result = of_input(node.output()->dtype());
    for (const Value* input : node.inputs) {
      if (is_float(input->dtype())) result = either(result, of(*input));
    }
    return result;
  }

  const Nest nest = node.nest();
  const double terms = terms_in(product(permuted(nest.extents(), nest.reduced_loops())));
  std::vector<Magnitude> results;
  for (const Statistic& statistic : nest.statistics) {
    Magnitude result = of_expression(statistic.element, node, results);
    if (statistic.reduction == Reduction::sum) result.scale *= terms;
    if (statistic.reduction == Reduction::product) result.kind = Kind::unbounded;
    results.push_back(result);
  }
  return of_expression(nest.body, node, results);
}

Magnitude Magnitudes::of_expression(const Expr& root, const Node& node,
                                    std::span<const Magnitude> results) const {
  const std::vector<Expr> order = post_order(root);
  // An exponential of what is compared with a number is taken to be used on the safe side only, as in ELU.
  ExprSet tested;
  for (const Expr& expr : order) {
    if ((expr.is_call(Fn::less) || expr.is_call(Fn::less_equal)) &&
        std::ranges::any_of(expr.operands(), [](const Expr& e) { return e.constant().has_value(); }))
      tested.insert(expr.operands().begin(), expr.operands().end());
  }

  std::unordered_map<Expr, Magnitude, Expr::Hash> found;
  const auto of_part = [&](const Expr& expr) -> Magnitude {
    if (const std::optional<double> number = number_of(expr)) return of_number(*number);
    if (multiplies_codes(node) && is_integer_sum(expr)) return results[0];
    const std::span operands = expr.operands();
    switch (expr.kind()) {
      case Expr::Kind::load: return of(*node.inputs[expr.slot()]);
      case Expr::Kind::result: return results[expr.slot()];
      case Expr::Kind::cast: return found.at(operands[0]);
      case Expr::Kind::call:
        if (expr.fn() == Fn::exp && tested.contains(operands[0])) return {};
        if (const std::optional<Dim> count = expr.fn() == Fn::divide ? size_in(operands[1]) : std::nullopt)
          return over(found.at(operands[0]), of_number(terms_in(*count)));
        return of_call(expr, found.at(operands[expr.fn() == Fn::select ? 1 : 0]), found.at(operands.back()));
      default: return {Kind::coordinate};
    }
  };
  for (const Expr& expr : order) found.emplace(expr, of_part(expr));
  return found.at(root);
}

}  // namespace camshaft::passes
