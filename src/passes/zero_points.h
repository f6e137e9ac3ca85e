// Back ends multiply codes as they are stored, and read padding as 0. The sum that the model means is
//
//     sum((a - za) * (b - zb))  =  sum(a * b)  -  za * sum(b - zb)  -  zb * sum(a)
//
// over the taps that fall inside the input. These give the last two sums, for the site's Conv or MatMul.
#pragma once

#include "ops/builder.h"
#include "ops/window.h"

namespace camshaft::passes {

/// A tensor of i32, and where the product's epilogue reads it.
struct Totals {
  Value* value;
  Indices at;
};

/// How many ways `window` has of meeting the border. `totals_of_second` has a row for each.
double border_cases(const ops::Window& window);

/// `zero * sum(weights)` over the taps that fall in the padding. With that added, the sum is as if the
/// padding held the zero point. A window that meets no border reads outside the table, so most pixels load
/// nothing.
Totals totals_of_padding(ops::Builder& builder, const ops::Window& window, const Shape& input,
                         const Tensor& weights, int32_t zero, const Shape& output);

/// `sum(a)` for the product `op` of shape `output`.
Totals totals_of_first(ops::Builder& builder, const Op& op, Value* a, const Shape& output);

/// `sum(b - zb)`. `zero` gives `zb` for each position in `b`, and does not vary along what is summed.
Totals totals_of_second(ops::Builder& builder, const Op& op, Value* a, Value* b, const Shape& output,
                        const std::function<Expr(ops::Operands&)>& zero);

}  // namespace camshaft::passes
