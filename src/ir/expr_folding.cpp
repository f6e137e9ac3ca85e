#include "ir/expr_folding.h"

#include <algorithm>

namespace camshaft {
namespace {

/// A `Dim` refuses to overflow while data wraps, so only modest constants may join index arithmetic.
std::optional<Dim> as_dim(const Expr& expr) {
  constexpr int64_t modest = int64_t{1} << 31;
  if (expr.type() != DType::i64) return std::nullopt;
  if (const std::optional<Scalar> constant = expr.constant()) {
    const int64_t value = std::get<int64_t>(*constant);
    return value > -modest && value < modest ? std::optional<Dim>(value) : std::nullopt;
  }
  return expr.kind() == Expr::Kind::integer ? std::optional(expr.dim()) : std::nullopt;
}

std::optional<Expr> decided(bool proven_true, bool proven_false) {
  return proven_true || proven_false ? std::optional(Expr::literal(proven_true)) : std::nullopt;
}

std::optional<Expr> fold_dims(Fn fn, const Dim& a, const Dim& b) {
  const auto divides_plainly = [&] { return proven_at_most(0, a) && proven_less(0, b); };
  switch (fn) {
    case Fn::negate: return -a;
    case Fn::add: return a + b;
    case Fn::subtract: return a - b;
    case Fn::multiply: return a * b;
    case Fn::divide: return divides_plainly() ? std::optional<Expr>(a / b) : std::nullopt;
    case Fn::remainder: return divides_plainly() ? std::optional<Expr>(a % b) : std::nullopt;
    case Fn::modulo: return proven_less(0, b) ? std::optional<Expr>(a % b) : std::nullopt;
    case Fn::min: return min(a, b);
    case Fn::max: return max(a, b);
    case Fn::equal: return decided(a == b, proven_less(a, b) || proven_less(b, a));
    case Fn::less: return decided(proven_less(a, b), proven_at_most(b, a));
    case Fn::less_equal: return decided(proven_at_most(a, b), proven_less(b, a));
    default: return std::nullopt;
  }
}

bool equals(const Expr& expr, double number) {
  const std::optional<Scalar> constant = expr.constant();
  return constant && value_as<double>(*constant) == number;
}

/// `a` is any expression and `b` may be a constant.
std::optional<Expr> fold_identity(Fn fn, const Expr& a, const Expr& b) {
  const bool logical = a.type() == DType::boolean;
  const bool exact = !is_float(a.type());  // For floats, adding zero would turn -0 into 0.
  switch (fn) {
    case Fn::add:
    case Fn::subtract: return exact && equals(b, 0) ? std::optional(a) : std::nullopt;
    case Fn::multiply:
    case Fn::divide: return equals(b, 1) ? std::optional(a) : std::nullopt;
    case Fn::power:
      if (equals(b, 2)) return a * a;
      return equals(b, 1) ? std::optional(a) : std::nullopt;
    case Fn::bit_and:
      if (equals(b, 0)) return b;
      return (logical && equals(b, 1)) || a == b ? std::optional(a) : std::nullopt;
    case Fn::bit_or:
      if (logical && equals(b, 1)) return b;
      return equals(b, 0) || a == b ? std::optional(a) : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Expr> fold_call(Fn fn, std::span<const Expr> operands) {
  const Expr& first = operands.front();
  const Expr& last = operands.back();
  if (fn == Fn::select) {
    if (const auto condition = first.constant()) return std::get<bool>(*condition) ? operands[1] : last;
    if (first.is_call(Fn::invert)) return select(first.operands()[0], last, operands[1]);
    return operands[1] == last ? std::optional(last) : std::nullopt;
  }

  const auto a = as_dim(first);
  const auto b = as_dim(last);
  if (a && b) {
    if (auto folded = fold_dims(fn, *a, *b)) return folded;
  }
  const auto x = first.constant();
  const auto y = last.constant();
  if (x && y) return Expr::literal(compute(fn, std::array{*x, *y}));
  if (operands.size() == 1) return std::nullopt;

  const bool commutes = fn == Fn::add || fn == Fn::multiply || fn == Fn::bit_and || fn == Fn::bit_or;
  return x && commutes ? fold_identity(fn, last, first) : fold_identity(fn, first, last);
}

}  // namespace camshaft
