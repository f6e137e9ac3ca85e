#include "tiling/index_survey.h"

#include <algorithm>
#include <unordered_map>

#include "ir/queries.h"

namespace camshaft::tiling {
namespace {

/// The least and the most that an expression comes to.
using Extremes = std::pair<Scalar, Scalar>;

bool is_known_before_running(const Expr& index, const Node& node) {
  return std::ranges::all_of(post_order(index), [&](const Expr& part) {
    if (part.kind() == Expr::Kind::integer) return !uses_symbols(part.dim());
    if (part.kind() == Expr::Kind::load) return node.inputs[part.slot()]->constant.has_value();
    return part.kind() != Expr::Kind::result;
  });
}

/// Small enough for any type of index to hold, and for products of two not to wrap. NaN is not.
bool is_moderate(const Scalar& value) { return std::abs(value_as<double>(value)) < 0x1p31; }

bool spans_zero(const Extremes& range) {
  return value_as<double>(range.first) <= 0 && value_as<double>(range.second) >= 0;
}

/// Whether it only rises or only falls with each of its operands, so that its extremes lie at theirs.
bool is_monotonic(const Expr& expr, std::span<const Extremes> operands) {
  if (expr.kind() == Expr::Kind::cast)
    return size_of(expr.target()) >= 4 && expr.target() != DType::u32 && expr.target() != DType::u64;
  if (expr.type() == DType::u64) return false;
  switch (expr.fn()) {
    case Fn::negate:
    case Fn::sign:
    case Fn::floor:
    case Fn::ceil:
    case Fn::round:
    case Fn::invert:
    case Fn::add:
    case Fn::subtract:
    case Fn::multiply:
    case Fn::min:
    case Fn::max:
    case Fn::less:
    case Fn::less_equal:
    case Fn::select: return true;
    case Fn::abs: return !spans_zero(operands[0]);
    case Fn::divide: return !spans_zero(operands[1]);
    case Fn::bit_and:
    case Fn::bit_or: return expr.type() == DType::boolean;
    default: return false;
  }
}

/// Of a cast or a call.
std::optional<Extremes> extremes_of(const Expr& expr, std::span<const Extremes> operands) {
  const auto is_single = [](const Extremes& range) { return range.first == range.second; };
  if (!std::ranges::all_of(operands, is_single) && !is_monotonic(expr, operands))
    return expr.type() == DType::boolean ? std::optional(Extremes{false, true}) : std::nullopt;

  std::vector<Scalar> values;
  std::vector<Scalar> corner(operands.size());
  for (size_t ends = 0; ends < size_t{1} << operands.size(); ++ends) {
    for (size_t k = 0; k < operands.size(); ++k)
      corner[k] = (ends >> k & 1) != 0 ? operands[k].second : operands[k].first;
    values.push_back(expr.kind() == Expr::Kind::cast ? cast(corner[0], expr.target())
                                                     : compute(expr.fn(), corner));
  }
  if (!std::ranges::all_of(values, is_moderate)) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(values);
  return Extremes{least, most};
}

/// Bounds by interval arithmetic. There are none for what reads a table.
std::optional<Interval> bounds_of(const Expr& index) {
  std::unordered_map<Expr, Extremes, Expr::Hash> known;
  for (const Expr& expr : post_order(index)) {
    std::optional<Extremes> range;
    if (expr.kind() == Expr::Kind::literal) {
      if (is_float(expr.type()) || is_moderate(expr.scalar())) range = {expr.scalar(), expr.scalar()};
    } else if (expr.kind() == Expr::Kind::integer) {
      const auto [least, most] = expr.dim().range();
      if (is_moderate(least) && is_moderate(most)) range = {least, most};
    } else if (expr.kind() != Expr::Kind::load) {
      std::vector<Extremes> operands;
      for (const Expr& operand : expr.operands()) operands.push_back(known.at(operand));
      range = extremes_of(expr, operands);
    }
    if (!range) return std::nullopt;
    known.emplace(expr, *range);
  }
  const auto& [least, most] = known.at(index);
  return Interval{value_as<int64_t>(least), value_as<int64_t>(most)};
}

class Surveyor {
 public:
  Surveyor(Expr index, const Shape& extents, int loop)
      : index_(std::move(index)), loop_(loop), length_(extents[loop].value()), renamed_(extents.size()) {
    for (int other = 0; other < std::ssize(extents); ++other) {
      if (other == loop || (index_.index_mask() >> other & 1) == 0) continue;
      window_.push_back(extents[other]);
      renamed_[other] = Dim::index(static_cast<int>(window_.size()), extents[other]);
    }
  }

  [[nodiscard]] bool has_small_window() const {
    constexpr int64_t largest_window = 64;
    return is_static(window_) && product(window_) != 0 && product(window_).value() <= largest_window;
  }

  [[nodiscard]] std::vector<Stretch> each_position(const Node& node) const {
    std::vector<Tensor> constants;
    for (const Value* input : node.inputs) constants.push_back(input->constant.value_or(Tensor()));
    const auto extreme = [&](Reduction reduction) {
      const Nest nest = {.shape = {length_},
                         .window = window_,
                         .statistics = {{reduction, index_over(0, length_)}},
                         .body = Expr::result(0, DType::i64)};
      Tensor values(DType::i64, {length_});
      evaluate_nest(nest, {constants, std::span(&values, 1), {}});
      return values;
    };
    const Tensor least = extreme(Reduction::min);
    const Tensor most = window_.empty() ? least : extreme(Reduction::max);
    std::vector<Stretch> stretches;
    for (int64_t i = 0; i < length_; ++i)
      stretches.push_back({i, 1, {least.values<int64_t>()[i], most.values<int64_t>()[i]}});
    return stretches;
  }

  /// Keeps halving the stretch with the widest bounds, which also closes in on jumps and bends.
  [[nodiscard]] std::vector<Stretch> by_halving(std::span<const int64_t> cuts) const {
    constexpr size_t most_stretches = 4096;
    constexpr size_t fair_trial = 256;
    const auto width = [](const Stretch& part) {
      return part.count > 1 ? part.reads.most - part.reads.least : -1;
    };
    std::vector<Stretch> heap;
    const auto add = [&](int64_t first, int64_t end) {
      heap.push_back({first, end - first, bounds_of(index_over(first, end - first)).value_or(anything)});
      std::ranges::push_heap(heap, {}, width);
    };
    int64_t first = 0;
    for (const int64_t cut : cuts) add(std::exchange(first, cut), cut);
    add(first, length_);

    const int64_t widest_at_first = width(heap.front());
    while (heap.size() < most_stretches) {
      // An index that scatters gains nothing from halving.
      if (heap.size() == fair_trial && width(heap.front()) > widest_at_first / 2) return {};
      std::ranges::pop_heap(heap, {}, width);
      const Stretch widest = heap.back();
      heap.pop_back();
      add(widest.first, widest.first + widest.count / 2);
      add(widest.first + widest.count / 2, widest.first + widest.count);
    }
    std::ranges::sort(heap, {}, &Stretch::first);
    return heap;
  }

 private:
  static constexpr Interval anything = {-(int64_t{1} << 60), int64_t{1} << 60};

  [[nodiscard]] Expr index_over(int64_t first, int64_t count) const {
    Indices at = renamed_;
    at[loop_] = Dim::index(0, count) + first;
    return index_.at(at);
  }

  Expr index_;
  int loop_;
  int64_t length_;
  Indices renamed_;  // The other loops, as those of a window.
  Shape window_;
};

}  // namespace

std::vector<Stretch> survey_index(const Expr& index, const Node& node, const Shape& extents, int loop,
                                  std::span<const int64_t> cuts) {
  // A table has no bounds but its entries, so it is worth far more visits.
  const bool reads_table = std::ranges::count(post_order(index), Expr::Kind::load, &Expr::kind) > 0;
  const int64_t most_visits = reads_table ? 1 << 20 : 1 << 14;
  const Surveyor surveyor(index, extents, loop);
  if (!surveyor.has_small_window() || !is_known_before_running(index, node)) return {};
  return extents[loop].value() <= most_visits ? surveyor.each_position(node) : surveyor.by_halving(cuts);
}

}  // namespace camshaft::tiling
