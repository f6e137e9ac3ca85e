#include "ir/saturation.h"

#include <limits>

#include "base/small_types.h"

namespace camshaft {

std::pair<double, double> limits_of(DType dtype) {
  if (is_small(dtype)) return range_of_small(dtype);
  return with_element_type(dtype, []<class T>(T) {
    return std::pair(convert<double>(std::numeric_limits<T>::lowest()),
                     convert<double>(std::numeric_limits<T>::max()));
  });
}

Expr saturate(const Expr& x, DType dtype) {
  const auto [least, most] = limits_of(dtype);
  Expr nearest = is_float(dtype) ? x.cast_to(DType::f32) : call(Fn::round, x);
  if (size_of(dtype) >= 4) nearest = nearest.cast_to(DType::f64);  // The limits must be exact.
  return min(max(nearest, least), most).cast_to(dtype);
}

std::optional<Expr> saturated_operand(const Expr& expr) {
  if (expr.kind() != Expr::Kind::cast) return std::nullopt;
  const DType dtype = expr.target();
  if (dtype == DType::boolean || (is_float(dtype) && !is_small(dtype))) return std::nullopt;

  const auto [least, most] = limits_of(dtype);
  const auto stops_at = [](const Expr& bounded, Fn fn, double limit) {
    return bounded.is_call(fn) && bounded.operands()[1] == Expr::number(limit, DType::f32);
  };
  const Expr& capped = expr.operands()[0];
  if (!stops_at(capped, Fn::min, most) || !stops_at(capped.operands()[0], Fn::max, least))
    return std::nullopt;
  const Expr& nearest = capped.operands()[0].operands()[0];
  if (is_float(dtype)) return nearest;
  return nearest.is_call(Fn::round) ? std::optional(nearest.operands()[0]) : std::nullopt;
}

}  // namespace camshaft
