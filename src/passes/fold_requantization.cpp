// An 8-bit step's expressions gather a chain of scales and shifts: its factors', a bias, a normalisation,
// zero points, and the output's. This multiplies them out at build time.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/element.h"
#include "ir/queries.h"
#include "ir/saturation.h"
#include "ops/map.h"
#include "ops/pool.h"
#include "passes/fusion.h"
#include "passes/products.h"
#include "passes/quantization.h"

namespace camshaft::passes {
namespace {

/// The `x` of a saturation to a type that 8-bit steps store.
std::optional<Expr> requantized_operand(const Expr& expr) {
  const std::optional<Expr> x = saturated_operand(expr);
  const bool is_code = x && (is_byte(expr.target()) || expr.target() == DType::f8e4m3fn);
  return is_code ? x : std::nullopt;
}

bool is_8_bit_step(const Node& node) {
  if (multiplies_codes(node)) return true;
  // A Map that only quantises keeps its division, because pixels often lie half way between two codes.
  const auto holds_codes = [](const Value* input) { return size_of(input->dtype()) == 1; };
  if (!is_anchor(node.op) && !(node.op.is<ops::Map>() && std::ranges::any_of(node.inputs, holds_codes)))
    return false;
  return std::ranges::any_of(post_order(node.nest().body),
                             [](const Expr& e) { return requantized_operand(e).has_value(); });
}

/// Works out at build time what depends only on constants, on the channel, and on a few small indices such as
/// those of a border, and keeps the inputs from which the step then loads it.
class StepConstants {
 public:
  StepConstants(Graph& graph, const Node& node, std::span<const Expr> order)
      : graph_(graph), node_(node), inputs_(node.inputs.begin(), node.inputs.begin() + own_inputs(node.op)) {
    const Shape& shape = node.output()->shape();
    axis_ = node.op.is<ops::Conv, ops::Pool>() ? 1 : node.output()->rank() - 1;
    if (axis_ >= 0 && shape[axis_].is_constant()) channels_ = shape[axis_];
    for (const Expr& expr : order) {
      if (is_known_given_operands(expr)) known_.insert(expr);
    }
  }

  [[nodiscard]] bool is_known(const Expr& expr) const { return known_.contains(expr); }
  /// Multiplying out could turn an infinity into NaN.
  [[nodiscard]] bool are_finite() const { return are_finite_; }

  /// An f32 expression of what is known, as one load.
  Expr fetch(const Expr& expr) {
    const std::optional<double> number = number_of(expr);
    if (number == 0 || number == 1 || number == -1) return expr;
    if (!number) return tabulate(expr);
    are_finite_ = are_finite_ && std::isfinite(*number);
    numbers_.push_back(static_cast<float>(*number));
    return Expr::load(slot_of(nullptr), DType::f32, Indices{std::ssize(numbers_) - 1});
  }

  /// `load`, of the step as it was, for the step as it will be.
  Expr reload(const Expr& load, std::vector<Expr> indices) {
    return Expr::load(slot_of(node_.inputs[load.slot()]), load.type(), std::move(indices));
  }

  std::vector<Value*> inputs() && {
    if (numbers_.empty()) return inputs_;
    Tensor numbers(DType::f32, {std::ssize(numbers_)});
    std::ranges::copy(numbers_, numbers.values<float>().begin());
    std::ranges::replace(inputs_, static_cast<Value*>(nullptr), graph_.add_constant(std::move(numbers)));
    return inputs_;
  }

 private:
  static constexpr int64_t largest_key = 16;
  static constexpr int64_t largest_table = 1 << 18;

  [[nodiscard]] bool follows_channel(const Dim& index) const {
    return !uses_symbols(index) &&
           (index.is_constant() || (channels_ != 1 && index.index_mask() == uint64_t{1} << axis_));
  }

  [[nodiscard]] bool is_known_given_operands(const Expr& expr) const {
    if (expr.kind() == Expr::Kind::integer) {
      const Interval range = expr.dim().range();
      return follows_channel(expr.dim()) || (range.least >= 0 && range.most < largest_key);
    }
    if (expr.kind() == Expr::Kind::result ||
        (expr.kind() == Expr::Kind::load && !node_.inputs[expr.slot()]->constant))
      return false;
    return std::ranges::all_of(expr.operands(), [&](const Expr& operand) { return is_known(operand); });
  }

  int slot_of(Value* value) {
    auto found = std::find(inputs_.begin() + own_inputs(node_.op), inputs_.end(), value);
    if (found == inputs_.end()) found = inputs_.insert(found, value);
    return static_cast<int>(found - inputs_.begin());
  }

  /// The table has an axis for each small index, and then one for the channel.
  Expr tabulate(const Expr& expr) {
    Indices keys;
    Shape shape;
    bool has_channel = false;
    double entries = 1;
    for (const Expr& part : post_order(expr)) {
      if (part.kind() != Expr::Kind::integer || part.constant()) continue;
      has_channel = has_channel || follows_channel(part.dim());
      if (follows_channel(part.dim())) continue;
      keys.push_back(part.dim());
      entries *= static_cast<double>(shape.emplace_back(part.dim().range().most + 1).value());
    }
    if (has_channel) {
      keys.push_back(Dim::index(axis_, channels_));
      entries *= static_cast<double>(shape.emplace_back(channels_).value());
    }
    if (entries > largest_table || shape.size() > max_rank) {
      return rewrite(expr, [&](const Expr& e) {
        return e.kind() == Expr::Kind::load ? reload(e, {e.operands().begin(), e.operands().end()}) : e;
      });
    }

    const Indices entry = counters(shape);
    const Expr body = rewrite(expr, [&](const Expr& e) -> Expr {
      if (e.kind() != Expr::Kind::integer || e.constant()) return e;
      if (follows_channel(e.dim())) return e.dim().at(Indices(axis_ + 1, entry.back()));
      return entry[std::ranges::find(keys, e.dim()) - keys.begin()];
    });
    std::vector<Tensor> tensors;
    for (const Value* input : node_.inputs) tensors.push_back(input->constant.value_or(Tensor()));
    const TensorType type = {DType::f32, shape};
    const Tensor table = evaluate(ops::Map{type, body}, tensors, type);
    if (shape.empty()) return fetch(Expr::literal(table.values<float>()[0]));
    are_finite_ =
        are_finite_ && std::ranges::all_of(table.values<float>(), [](float x) { return std::isfinite(x); });
    return Expr::load(slot_of(graph_.add_constant(table)), DType::f32, keys);
  }

  Graph& graph_;
  const Node& node_;
  int axis_ = 0;
  Dim channels_ = 1;
  ExprSet known_;
  std::vector<Value*> inputs_;  // Null stands for `numbers_`.
  std::vector<float> numbers_;
  bool are_finite_ = true;
};

/// `shift` plus each term times its weight, where the shift and the weights are known at build time.
struct WeightedSum {
  struct Term {
    Expr value;
    Expr weight;
  };

  std::vector<Term> terms;
  Expr shift = Expr::literal(0.0F);
};

class RequantizationFolder {
 public:
  RequantizationFolder(StepConstants& constants, std::span<const Expr> order) : constants_(constants) {
    ExprSet used;
    for (const Expr& expr : order) {
      for (const Expr& operand : expr.operands()) {
        if (!used.insert(operand).second) whole_.insert(operand);
      }
      // A code that equals its zero point must give exactly zero.
      const bool centres = expr.is_call(Fn::subtract) && expr.operands()[0].kind() == Expr::Kind::cast &&
                           expr.operands()[1].constant();
      if (centres) whole_.insert(expr);
    }
  }

  Expr folded(const Expr& expr) {
    if (const auto found = folded_.find(expr); found != folded_.end()) return found->second;
    return folded_.emplace(expr, fold(expr)).first->second;
  }

 private:
  Expr fold(const Expr& expr) {
    if (expr.operands().empty() && expr.kind() != Expr::Kind::load) return expr;
    if (const std::optional<Expr> x = requantized_operand(expr))
      return saturate(before_saturation(*x, expr.target()), expr.target());
    if (WeightedSum sum; expr.type() == DType::f32 && open(expr, Expr::literal(1.0F), sum))
      return spelled(sum);
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) operands.push_back(folded(operand));
    return expr.kind() == Expr::Kind::load ? constants_.reload(expr, std::move(operands))
                                           : expr.with_operands(std::move(operands));
  }

  Expr before_saturation(Expr x, DType dtype) {
    // Ties go the same way if an even zero point is added before the rounding.
    if (!is_float(dtype) && x.is_call(Fn::add) && x.operands()[0].is_call(Fn::round) &&
        std::fmod(number_of(x.operands()[1]).value_or(1), 2) == 0)
      x = x.operands()[0].operands()[0] + x.operands()[1];
    WeightedSum sum;
    add(x, Expr::literal(1.0F), sum);
    return spelled(sum, dtype);
  }

  void add(const Expr& expr, const Expr& weight, WeightedSum& sum) const {
    const bool stays_whole = whole_.contains(expr) && !constants_.is_known(expr);
    if (stays_whole || !open(expr, weight, sum)) sum.terms.push_back({expr, weight});
  }

  /// Adds the parts of `expr` to `sum`, if it is known or linear in them.
  bool open(const Expr& expr, const Expr& weight, WeightedSum& sum) const {
    if (constants_.is_known(expr)) {
      sum.shift = sum.shift + expr * weight;
      return true;
    }
    if (expr.kind() != Expr::Kind::call && expr.kind() != Expr::Kind::cast) return false;
    const Expr& first = expr.operands().front();
    const Expr& last = expr.operands().back();
    if (expr.kind() == Expr::Kind::cast) {
      // A model in FP16 rounds on either side of each division by a scale.
      if (expr.target() != DType::f16 || first.type() != DType::f32) return false;
      add(first, weight, sum);
    } else if (expr.is_call(Fn::add) || expr.is_call(Fn::subtract)) {
      add(first, weight, sum);
      add(last, expr.is_call(Fn::add) ? weight : -weight, sum);
    } else if ((expr.is_call(Fn::multiply) || expr.is_call(Fn::divide)) && constants_.is_known(last)) {
      add(first, call(expr.fn(), weight, last), sum);
    } else if (expr.is_call(Fn::multiply) && constants_.is_known(first)) {
      add(last, weight * first, sum);
    } else {
      return false;
    }
    return true;
  }

  /// Moves a weight and a shift inside a ReLU or a clip, and drops a limit that saturating to `dtype`
  /// implies.
  std::optional<Expr> spelled_as_clamp(const WeightedSum& sum, std::optional<DType> dtype) {
    if (sum.terms.size() != 1) return std::nullopt;
    const auto& [clamp, weight] = sum.terms[0];
    if ((!clamp.is_call(Fn::min) && !clamp.is_call(Fn::max)) || whole_.contains(clamp) ||
        number_of(weight).value_or(0) <= 0)
      return std::nullopt;
    const Expr limit = clamp.operands()[1] * weight + sum.shift;
    if (!limit.constant()) return std::nullopt;

    WeightedSum inner = {.shift = sum.shift};
    add(clamp.operands()[0], weight, inner);
    const Expr value = spelled(inner, dtype);
    const double nearest = std::nearbyint(value_as<double>(limit.scalar()));
    const bool is_implied = dtype && (clamp.is_call(Fn::max) ? nearest <= limits_of(*dtype).first
                                                             : nearest >= limits_of(*dtype).second);
    return is_implied ? value : call(clamp.fn(), value, constants_.fetch(limit));
  }

  Expr spelled(WeightedSum sum, std::optional<DType> saturated_to = {}) {
    if (std::optional<Expr> clamp = spelled_as_clamp(sum, saturated_to)) return *std::move(clamp);
    if (sum.terms.empty()) return constants_.fetch(sum.shift);
    // Back ends expect `result * scale + shift` first.
    std::ranges::stable_partition(sum.terms, [](const WeightedSum::Term& term) {
      return std::ranges::any_of(post_order(term.value),
                                 [](const Expr& e) { return e.kind() == Expr::Kind::result; });
    });
    const auto weighted = [&](const WeightedSum::Term& term) {
      const Expr value = folded(term.value);
      return value * constants_.fetch(term.weight);
    };
    Expr total = weighted(sum.terms[0]);
    if (number_of(sum.shift) != 0) total = total + constants_.fetch(sum.shift);
    for (const WeightedSum::Term& term : std::span(sum.terms).subspan(1))
      total = number_of(term.weight) == -1 ? total - folded(term.value) : total + weighted(term);
    return total;
  }

  StepConstants& constants_;
  ExprSet whole_;  // Not to be taken apart within a larger sum, mostly because it is used more than once.
  std::unordered_map<Expr, Expr, Expr::Hash> folded_;
};

}  // namespace

void fold_requantization(Graph& graph) {
  for (Node& node : graph.nodes()) {
    if (!is_8_bit_step(node)) continue;
    const std::vector<Expr> order = post_order(expressions_of(node.op));
    StepConstants constants(graph, node, order);
    RequantizationFolder folder(constants, order);
    Op op = node.op.with_expressions([&](const Expr& root) { return folder.folded(root); });
    if (constants.are_finite()) graph.change(node, std::move(op), std::move(constants).inputs());
  }
}

}  // namespace camshaft::passes
