#include "support/tactic_cases.h"

#include "support/tensors.h"

namespace camshaft::testing {

using plan::Operand;

TacticCase make_case(std::string name, Op op, std::vector<Operand> inputs, Operand output,
                     std::vector<Sizes> sizes) {
  plan::Problem problem = {std::move(op), std::move(inputs), std::move(output), sizes.back()};
  std::vector<TensorType> types;
  for (const Operand& input : problem.inputs) types.push_back(input.type);
  if (problem.op.has_nest()) verify(problem.nest(), types);
  const Shape shape = problem.op.has_nest() ? problem.nest().shape : problem.op.infer(types).shape;
  ensure(shape == problem.output.shape(), "case {} has the wrong output shape", name);
  return {std::move(name), std::move(problem), std::move(sizes)};
}

Operand row_major(DType dtype, Shape shape) { return Operand::dense({dtype, std::move(shape)}); }

Operand padded(const TensorType& type, const std::vector<int>& order, int64_t spare) {
  TensorType whole = type;
  Dim& run = whole.shape[order.back()];
  run = round_up(run + spare, Dim(plan::buffer_alignment / static_cast<int64_t>(size_of(type.dtype))));
  Operand operand = {type, Operand::in_order(whole, order).strides};
  if (type.shape[order.back()] == 1) operand.strides[order.back()] = 0;
  return operand;
}

Operand pixels(DType dtype, Shape shape, int64_t spare) {
  std::vector<int> order = identity_permutation(static_cast<int>(shape.size()));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return padded({dtype, std::move(shape)}, order, spare);
}

Operand random_constant(DType dtype, const Shape& shape, double scale) {
  const auto seed = static_cast<unsigned>(100 + shape.size());
  return Operand::of_constant(random_tensor(dtype, evaluate(shape), seed, scale));
}

Operand misaligned(Operand operand) {
  operand.alignment = static_cast<int>(size_of(operand.dtype()));
  return operand;
}

ops::Window square(int64_t size, int64_t stride, int64_t dilation, size_t rank) {
  const int64_t pad = size / 2 * dilation;
  ops::Window window(rank, {size, stride, dilation, pad, pad});
  return window;
}

std::vector<TacticCase> tactic_cases() {
  Cases cases;
  add_map_cases(cases);
  add_small_type_cases(cases);
  add_reduce_cases(cases);
  add_pool_cases(cases);
  add_selection_cases(cases);
  add_recurrence_cases(cases);
  add_stencil_cases(cases);
  add_rare_product_cases(cases);
  add_quantized_cases(cases);
  add_product_cases(cases, DType::f32);
  add_product_cases(cases, DType::f16);
  return cases;
}

std::vector<TacticCase> gpu_tactic_cases() {
  Cases cases = tactic_cases();
  add_attention_cases(cases);
  add_fused_conv_cases(cases);
  return cases;
}

}  // namespace camshaft::testing
