// The one spelling of a conversion that stops at the ends of its type, so that a back end can recognise it
// and use a single instruction.
#pragma once

#include <optional>
#include <utility>

#include "ir/expr.h"

namespace camshaft {

/// The least and the greatest value of an integer type, or the finite range of a small float type.
std::pair<double, double> limits_of(DType dtype);

/// The float `x` as the nearest value of `dtype`, an integer or a small float type. Ties go to even, and what
/// is out of range, infinity included, goes to the nearest end. NaN becomes 0 in an integer type.
///
///     integers:      dtype(min(max(round(x), least), most))
///     small floats:  dtype(min(max(x, least), most))
Expr saturate(const Expr& x, DType dtype);

/// The f32 `x`, if `expr` is `saturate(x, expr.target())`.
std::optional<Expr> saturated_operand(const Expr& expr);

}  // namespace camshaft
