// ONNX Runtime's products of quantised factors. They give floats.
#include "onnx/lower/microsoft/quantized.h"

#include "onnx/lower/products.h"
#include "onnx/lower/quantization.h"
#include "onnx/operators.h"

namespace camshaft::onnx {
namespace {

Results as_standard(Site& site, std::string_view name) { return find_operator("", name)->lower(site); }

Value* biased_product(Site& site, Value* a, Value* b, Value* bias) {
  if (a->rank() >= 2 && b->rank() == 2) return project(site, a, b, bias);
  Value* sums = multiply_matrices(site, a, b);
  if (bias == nullptr) return sums;
  site.check_repeats(bias, sums->shape());
  return site.elementwise({sums, bias}, common_dtype({sums, bias}),
                          [](std::span<const Expr> e) { return e[0] + e[1]; });
}

Results matmul_integer_to_float(Site& site) {
  Value* a = dequantized_factor(site, site.input(0), site.input(2), site.optional_input(4));
  Value* b = dequantized_factor(site, site.input(1), site.input(3), site.optional_input(5));
  return biased_product(site, a, b, site.optional_input(6));
}

Results dynamic_quantize_matmul(Site& site) {
  const Results quantized = as_standard(site, "DynamicQuantizeLinear");
  Value* a = dequantized_factor(site, quantized[0], quantized[1], quantized[2]);
  Value* b = dequantized_factor(site, site.input(1), site.input(2), site.optional_input(3));
  return biased_product(site, a, b, site.optional_input(4));
}

/// An LSTM whose weights are codes of `[directions, inputs, gates]`.
Results dynamic_quantize_lstm(Site& site) {
  std::vector<Value*> inputs;
  while (inputs.size() < 8) inputs.push_back(site.optional_input(inputs.size()));
  for (const size_t slot : {1, 2}) {
    Value* codes = site.input(slot, 3);
    const auto by_direction = [&](Value* parameter) {
      return site.reshape(parameter,
                          {codes->shape()[0], 1, parameter->rank() == 2 ? parameter->shape()[1] : 1});
    };
    const GridValues grid = {by_direction(site.input(6 + 2 * slot)), by_direction(site.input(7 + 2 * slot))};
    inputs[slot] = site.transpose(dequantized(site, codes, grid), {0, 2, 1});
  }
  return site.lower_as(find_operator("", "LSTM")->lower, inputs, 14);
}

/// Inputs 2 to 6 are codes. Their scales follow the mask, and their zero points follow those.
Results quantized_embedding(Site& site) {
  std::vector<Value*> inputs;
  while (inputs.size() < 8) inputs.push_back(site.optional_input(inputs.size()));
  for (size_t slot = 2; slot <= 6; ++slot) {
    if (inputs[slot] != nullptr)
      inputs[slot] = dequantized(site, inputs[slot], {site.input(slot + 6), site.optional_input(slot + 11)});
  }
  return site.lower_as(find_operator("com.microsoft", "EmbedLayerNormalization")->lower, inputs, 1);
}

/// Input `index` as a matrix of this shape, however it was flattened.
Value* as_matrix(Site& site, size_t index, const Shape& shape, std::string_view role) {
  Value* value = site.input(index);
  site.assume_equal(product(value->shape()), product(shape), "{} must hold {} by {} elements, got {}", role,
                    shape[0], shape[1], value->type);
  return site.reshape(value, shape);
}

/// Number `place` in a row of `bytes` that holds numbers of `bits` each, the lowest bits first.
Expr unpacked(Operands& in, Value* bytes, const Dim& row, const Dim& place, int64_t bits) {
  require(bytes->dtype() == DType::u8, "packed numbers must be u8, got {}", bytes->type);
  const Expr byte = in.load(bytes, Indices{row, place / (8 / bits)});
  return call(Fn::shift_right, byte, Expr(place % (8 / bits) * bits)) & Dim((1 << bits) - 1);
}

/// Weights of 2, 4 or 8 bits, with a scale and a zero point for each block along the depth.
Results matmul_n_bits(Site& site) {
  site.ignore({"accuracy_level"});  // It only permits a rougher answer.
  const int64_t bits = site.integer("bits", 4);
  const int64_t block_size = site.integer("block_size");
  const Shape shape = {site.integer("K"), site.integer("N")};
  if (bits != 2 && bits != 4 && bits != 8) throw unsupported("{} bits", bits);
  if (site.flag("weight_prepacked")) throw unsupported("prepacked weights");
  require(block_size >= 16 && block_size % 8 == 0, "block_size cannot be {}", block_size);
  require(proven_less(0, min(shape[0], shape[1])), "K and N must be positive, got {}", join(shape, " and "));

  const Dim& columns = shape[1];
  const Dim blocks = ceil_div(shape[0], block_size);
  Value* packed = as_matrix(site, 1, {columns, blocks * (block_size / 8) * bits}, "the weights");
  Value* scales = as_matrix(site, 2, {columns, blocks}, "the scales");
  Value* zeros = site.optional_input(3);
  const bool packs_zeros = zeros != nullptr && !is_float(zeros->dtype());
  if (zeros != nullptr)
    zeros =
        as_matrix(site, 3, {columns, packs_zeros ? ceil_div(blocks * bits, 8) : blocks}, "the zero points");
  if (site.optional_input(4) != nullptr) throw unsupported("the input g_idx");

  Value* weights = site.map({scales->dtype(), shape}, [&](Operands& in, const Indices& at) {
    const Indices block = {at[1], at[0] / block_size};
    const Expr scale = in.load(scales, block);
    Expr zero = Dim(1 << (bits - 1));
    if (zeros != nullptr)
      zero = packs_zeros ? unpacked(in, zeros, block[0], block[1], bits) : in.load(zeros, block);
    return (unpacked(in, packed, at[1], at[0], bits).cast_to(scale.type()) - zero.cast_to(scale.type())) *
           scale;
  });
  Value* y = biased_product(site, site.input(0), weights, site.optional_input(5));
  if (y->producer != nullptr) y->producer->note = "not in 8 bits: only its weights are quantised";
  return y;
}

}  // namespace

Value* dequantized_factor(Site& site, Value* x, Value* scale, Value* zero) {
  require(!is_float(x->dtype()), "a quantised factor needs integers, got {}", x->type);
  return dequantized(site, x, {scale, zero}, scale->dtype());
}

OperatorTable microsoft_quantized_operators() {
  return {
      {"DequantizeLinear", [](Site& site) { return as_standard(site, "DequantizeLinear"); }},
      {"DynamicQuantizeLSTM", dynamic_quantize_lstm, "Its input and its state are not quantised"},
      {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"MatMulIntegerToFloat", matmul_integer_to_float},
      {"MatMulNBits", matmul_n_bits,
       "No `g_idx` and no prepacked weights. Weights are unpacked at build time"},
      {"QEmbedLayerNormalization", quantized_embedding},
      {"QuantizeLinear", [](Site& site) { return as_standard(site, "QuantizeLinear"); }},
  };
}

}  // namespace camshaft::onnx
