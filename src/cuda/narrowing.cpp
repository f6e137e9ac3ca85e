#include "cuda/narrowing.h"

#include <algorithm>
#include <limits>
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

}  // namespace

Expr with_narrow_integers(const Problem& problem, const Expr& expr) {
  ExtremesFinder extremes(problem);
  return rewrite(expr, [&](const Expr& part) {
    const bool computes = part.is_call(Fn::add) || part.is_call(Fn::subtract) || part.is_call(Fn::multiply);
    return computes && part.type() == DType::i64 && extremes.of(part).fit(DType::i32)
               ? part.cast_to(DType::i32)
               : part;
  });
}

bool is_narrow_sum(const Problem& problem, int number) {
  return ExtremesFinder(problem).of_result(number).fit(DType::i32);
}

}  // namespace camshaft::cuda
