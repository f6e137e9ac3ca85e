#include "ops/attention.h"

#include <limits>

#include "ops/matmul.h"

namespace camshaft::ops {

TensorType Attention::infer(std::span<const TensorType> inputs) const {
  for (const Dim& width : {inputs[0].shape.back(), inputs[2].shape.back()})
    ensure(width.is_constant() && proven_at_most(width, widest), "a head cannot be {} wide", width);
  const TensorType scores = MatMul{{.operands = operands, .epilogue = score}}.infer(inputs);
  return MatMul{{.operands = operands, .epilogue = epilogue}}.infer(std::array{scores, inputs[2]});
}

void Attention::reference(const Evaluation& call) const {
  std::vector<int64_t> shape = call.outputs[0].shape();
  shape.back() = call.inputs[1].shape().back();
  Tensor scores(DType::f32, shape);
  std::vector<Tensor> inputs(call.inputs.begin(), call.inputs.end());
  inputs[0] = Tensor(DType::f32, shape);
  inputs[1] = call.inputs[2].converted(operands);
  if (scores.size() > 0) {
    MatMul{{.operands = operands, .epilogue = score}}.reference({call.inputs, {&scores, 1}, call.sizes});
    const Shape sizes = to_shape(shape);
    evaluate_nest(weights(sizes, Expr::load(0, DType::f32, counters(sizes)), zeroes),
                  {{&scores, 1}, {inputs.data(), 1}, call.sizes});
  }
  MatMul{{.epilogue = epilogue}}.reference({inputs, call.outputs, call.sizes});
}

std::string Attention::str() const {
  constexpr std::array names = {"", " zeroing hidden rows", " zeroing undefined rows"};
  return fmt::format("{} {{{}}}{} {{{}}}", operands, score, names.at(static_cast<size_t>(zeroes)), epilogue);
}

Nest Attention::weights(Shape shape, const Expr& scores, Zeroes zeroes) {
  const Expr peak = Expr::result(0);
  const Expr share = call(Fn::exp, scores - peak);
  const Expr zero = Expr::literal(0.0F);
  Expr weight = share / Expr::result(1);
  if (zeroes == Zeroes::hidden)
    weight = select(equal(peak, -std::numeric_limits<double>::infinity()), zero, weight);
  if (zeroes == Zeroes::undefined) weight = select(!equal(weight, weight), zero, weight);
  const int last = static_cast<int>(shape.size()) - 1;
  return {.shape = std::move(shape),
          .across = {last},
          .statistics = {{Reduction::max, scores}, {Reduction::sum, share}},
          .body = weight};
}

}  // namespace camshaft::ops
