#include "ops/product.h"

#include "base/error.h"

namespace camshaft::ops {

std::string Product::str() const {
  return fmt::format("{}{}{}{} {{{}}}", operands, may_pair_halves ? " or pairs" : "",
                     may_use_tf32 ? " or tf32" : "", has_bias ? " bias" : "", epilogue);
}

DType Product::infer(std::span<const TensorType> inputs, const Dim& columns) const {
  require(operands != DType::boolean, "cannot multiply and sum bool tensors");
  for (const TensorType& input : inputs.first(own_inputs())) {
    require(arithmetic_type(input.dtype) == arithmetic_type(operands), "the inputs mix {} with {}",
            input.dtype, operands);
  }
  if (has_bias)
    require(inputs[2].shape == Shape{columns}, "the bias must be [{}], got {}", columns, inputs[2]);
  return epilogue.type() == arithmetic_type(operands) ? operands : epilogue.type();
}

Expr Product::body(const Expr& sum, const Dim& column) const {
  const Expr biased = has_bias ? sum + Expr::load(2, operands, Indices{column}) : sum;
  return rewrite(epilogue, [&](const Expr& e) { return e.kind() == Expr::Kind::result ? biased : e; });
}

Nest Product::nest(Shape shape, Shape window, const Indices& left, const Indices& right,
                   const Dim& column) const {
  const auto factor = [&](int input, const Indices& at) {
    const Expr value = Expr::load(input, operands, at);
    return is_float(operands) ? value.cast_to(operands) : value;
  };
  return {.shape = std::move(shape),
          .window = std::move(window),
          .statistics = {{Reduction::sum, factor(0, left) * factor(1, right)}},
          .body = body(Expr::result(0, operands), column)};
}

Tensor Product::rounded(const Tensor& factor) const {
  return (is_float(operands) ? factor.converted(operands) : factor).converted(DType::f64);
}

void Product::finish(const Tensor& sums, int column_axis, const Evaluation& call) const {
  std::vector<Tensor> inputs(call.inputs.begin(), call.inputs.end());
  inputs.push_back(sums);
  const Shape shape = to_shape(sums.shape());
  const Indices at = counters(shape);
  const Expr sum =
      Expr::load(static_cast<int>(call.inputs.size()), DType::f64, at).cast_to(arithmetic_type(operands));
  evaluate_nest({.shape = shape, .body = body(sum, at[column_axis])}, {inputs, call.outputs, call.sizes});
}

}  // namespace camshaft::ops
