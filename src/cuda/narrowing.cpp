#include "cuda/narrowing.h"

#include <algorithm>
#include <unordered_map>

#include "ir/saturation.h"

namespace camshaft::cuda {
namespace {

/// Doubles are exact well beyond 32 bits, and never wrap.
struct Extremes {
  double least = -0x1p63;
  double most = 0x1p63;

  static Extremes of(DType dtype) {
    const auto [least, most] = limits_of(dtype);
    return {least, most};
  }
  /// Anything at all, if the integers among which it lies may have wrapped.
  static Extremes among(std::initializer_list<double> values) {
    const auto [least, most] = std::minmax(values);
    return least > -0x1p62 && most < 0x1p62 ? Extremes{least, most} : Extremes{};
  }

  [[nodiscard]] bool fit(DType dtype) const { return least >= of(dtype).least && most <= of(dtype).most; }
};

class ExtremesFinder {
 public:
  explicit ExtremesFinder(const Problem& problem) : problem_(problem) {}

  /// Of an expression of type i64.
  Extremes of(const Expr& expr) {
    if (const auto known = known_.find(expr); known != known_.end()) return known->second;
    const Extremes found = find(expr);
    return known_.emplace(expr, found).first->second;
  }

  /// A product's epilogue sees its sum with the bias, and its nest without. This covers both.
  Extremes of_result(int number) {
    const Nest nest = problem_.nest();
    const auto& [reduction, element] = nest.statistics.at(number);
    if (reduction != Reduction::sum || element.type() != DType::i64) return {};
    const auto count =
        static_cast<double>(product(permuted(nest.extents(), nest.reduced_loops())).range().most);
    const Extremes each = of(element);
    const ops::Product* const own = product_of(problem_);
    const Extremes bias = own != nullptr && own->has_bias ? of_input(2) : Extremes{0, 0};
    return Extremes::among(
        {count * std::min(each.least, 0.0) + bias.least, count * std::max(each.most, 0.0) + bias.most});
  }

 private:
  Extremes find(const Expr& expr) {
    switch (expr.kind()) {
      case Expr::Kind::literal: return Extremes::among({value_as<double>(expr.scalar())});
      case Expr::Kind::integer:
        return Extremes::among(
            {static_cast<double>(expr.dim().range().least), static_cast<double>(expr.dim().range().most)});
      case Expr::Kind::load: return of_input(expr.slot());
      case Expr::Kind::result: return of_result(expr.slot());
      case Expr::Kind::cast: {
        const Expr& source = expr.operands()[0];
        return source.type() == DType::i64 && of(source).fit(expr.target()) ? of(source)
                                                                            : Extremes::of(expr.target());
      }
      default: return of_call(expr);
    }
  }

  Extremes of_call(const Expr& call) {
    const Extremes a = of(call.operands()[call.is_call(Fn::select) ? 1 : 0]);
    const Extremes b = of(call.operands().back());
    switch (call.fn()) {
      case Fn::add: return Extremes::among({a.least + b.least, a.most + b.most});
      case Fn::subtract: return Extremes::among({a.least - b.most, a.most - b.least});
      case Fn::multiply:
        return Extremes::among({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
      case Fn::min:
      case Fn::max:
      case Fn::select: return Extremes::among({a.least, a.most, b.least, b.most});
      default: return {};
    }
  }

  /// A load outside its tensor gives zero. Only tables of 32-bit corrections are worth a search.
  [[nodiscard]] Extremes of_input(int slot) const {
    const Operand& input = problem_.inputs[slot];
    if (!input.constant || input.dtype() != DType::i32) return Extremes::of(input.dtype());
    Extremes found = {0, 0};
    for (const double value : input.constant->values<int32_t>())
      found = {std::min(found.least, value), std::max(found.most, value)};
    return found;
  }

  const Problem& problem_;
  std::unordered_map<Expr, Extremes, Expr::Hash> known_;
};

/// A pool's maximum or minimum of bytes. The end of i32 stands in for that of i64, which its padding reads
/// as.
void narrow_extreme_of_bytes(const Problem& problem, NarrowNest& narrow) {
  auto& [reduction, element] = narrow.nest.statistics[0];
  if (element.type() != DType::i64 || (reduction != Reduction::max && reduction != Reduction::min)) return;
  const Expr far_end = Expr::literal(narrow.identities[0]);
  const bool padded = element.is_call(Fn::select) && element.operands()[2] == far_end;
  const Expr value = padded ? element.operands()[1] : element;
  if (value.kind() != Expr::Kind::load || !is_byte(problem.inputs[value.slot()].dtype())) return;

  const auto [least, most] = limits_of(DType::i32);
  narrow.types[0] = DType::i32;
  narrow.identities[0] = cast(reduction == Reduction::max ? least : most, DType::i32);
  const Expr near_end = Expr::literal(narrow.identities[0]);
  if (padded) element = select(element.operands()[0], value, near_end);
  narrow.nest.body = rewrite(narrow.nest.body, [&](const Expr& part) {
    return part.kind() == Expr::Kind::result ? select(equal(part, near_end), far_end, part) : part;
  });
}

}  // namespace

Expr with_narrow_integers(const Problem& problem, const Expr& epilogue) {
  ExtremesFinder extremes(problem);
  return rewrite(epilogue, [&](const Expr& part) {
    const bool computes = part.is_call(Fn::add) || part.is_call(Fn::subtract) || part.is_call(Fn::multiply);
    return computes && part.type() == DType::i64 && extremes.of(part).fit(DType::i32)
               ? part.cast_to(DType::i32)
               : part;
  });
}

NarrowNest::NarrowNest(const Problem& problem) : nest(problem.nest()) {
  ExtremesFinder extremes(problem);
  for (int k = 0; k < std::ssize(nest.statistics); ++k) {
    const auto& [reduction, element] = nest.statistics[k];
    const bool narrow = element.type() == DType::i64 && extremes.of_result(k).fit(DType::i32);
    types.push_back(narrow ? DType::i32 : element.type());
    identities.push_back(identity_of(reduction, element.type()));
  }
  for (Statistic& statistic : nest.statistics)
    statistic.element = with_narrow_integers(problem, statistic.element);
  nest.body = with_narrow_integers(problem, nest.body);
  if (nest.statistics.size() == 1) narrow_extreme_of_bytes(problem, *this);
}

}  // namespace camshaft::cuda
