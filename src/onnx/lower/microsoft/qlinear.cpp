// The operators that ONNX Runtime's quantiser writes in its QOperator form. Each is a standard operator
// between Dequantize and Quantize.
#include <algorithm>

#include "onnx/lower/quantization.h"
#include "onnx/operators.h"

namespace camshaft::onnx {
namespace {

Value* on_reals(Site& site, std::string_view name, std::vector<Value*> reals, int64_t opset = 13) {
  return site.lower_as(find_operator("", name)->lower, std::move(reals), opset).front();
}

/// Input `index` by the scale and the zero point that follow it.
Value* reals_of(Site& site, size_t index) {
  return dequantized(site, site.input(index), GridValues::of(site, index + 1));
}

/// The inputs are each operand with its grid, and then the output's grid.
Results on_operands(Site& site, std::string_view name, size_t count, int64_t opset = 13) {
  std::vector<Value*> reals;
  while (reals.size() < count) reals.push_back(reals_of(site, 3 * reals.size()));
  return quantized(site, on_reals(site, name, reals, opset), GridValues::of(site, 3 * count),
                   site.input(0)->dtype());
}

Results qlinear_pool(Site& site, std::string_view name) {
  std::vector<int> order = identity_permutation(site.input(0, 3)->rank());
  if (site.flag("channels_last")) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  Value* pooled = on_reals(site, name, {site.transpose(reals_of(site, 0), order)});
  return quantized(site, site.transpose(pooled, inverse_permutation(order)), GridValues::of(site, 3),
                   site.input(0)->dtype());
}

Results qlinear_concat(Site& site) {
  std::vector<Value*> parts = {reals_of(site, 2)};
  for (size_t index = 5; site.optional_input(index) != nullptr; index += 3)
    parts.push_back(reals_of(site, index));
  return quantized(site, on_reals(site, "Concat", parts), GridValues::of(site, 0));
}

Results qlinear_where(Site& site) {
  Value* chosen = on_reals(site, "Where", {site.input(0), reals_of(site, 1), reals_of(site, 4)});
  return quantized(site, chosen, GridValues::of(site, 7));
}

/// Without a scale for the output it gives floats.
Results quantized_gemm(Site& site) {
  Value* a = reals_of(site, 0);
  Value* b =
      dequantized(site, site.input(3), GridValues::of(site, 4).along(site, site.flag("transB") ? 1 : 0));
  Value* bias = dequantized_bias(site, site.optional_input(6), site.input(1), site.input(4));
  // The bias is added to the integer sum, so `alpha` scales it too.
  if (bias != nullptr)
    bias = site.elementwise(bias, [&](const Expr& x) { return x * site.real("alpha", 1); });
  Value* y = on_reals(site, "Gemm", {a, b, bias});
  return site.optional_input(7) != nullptr
             ? quantized(site, y, GridValues::of(site, 7), site.input(0)->dtype())
             : y;
}

}  // namespace

OperatorTable microsoft_qlinear_operators() {
  return {
      {"QGemm", quantized_gemm},
      {"QLinearAdd", [](Site& site) { return on_operands(site, "Add", 2); }},
      {"QLinearAveragePool", [](Site& site) { return qlinear_pool(site, "AveragePool"); }},
      {"QLinearConcat", qlinear_concat},
      {"QLinearGlobalAveragePool", [](Site& site) { return qlinear_pool(site, "GlobalAveragePool"); }},
      {"QLinearLeakyRelu", [](Site& site) { return on_operands(site, "LeakyRelu", 1); }},
      {"QLinearMul", [](Site& site) { return on_operands(site, "Mul", 2); }},
      {"QLinearReduceMean", [](Site& site) { return on_operands(site, "ReduceMean", 1); }},
      {"QLinearSigmoid", [](Site& site) { return on_operands(site, "Sigmoid", 1); }},
      {"QLinearSoftmax",
       [](Site& site) { return on_operands(site, "Softmax", 1, site.integer("opset", 13)); }},
      {"QLinearWhere", qlinear_where},
  };
}

}  // namespace camshaft::onnx
