// Quantised operators. Each is a float operator between Dequantize and Quantize, from which the passes make
// steps that work on the codes.
#include "onnx/lower/quantization.h"

#include <algorithm>

#include "ir/queries.h"
#include "ir/saturation.h"
#include "onnx/lower/products.h"
#include "onnx/lower/statistics.h"
#include "onnx/operators.h"
#include "ops/bit_cast.h"
#include "ops/quantize.h"

namespace camshaft::onnx {
namespace {

/// Gives a scale or a zero point for each position.
using GridReader = std::function<Expr(Operands&, Value* parameter, const Indices& at)>;

bool is_single(const Value* value) { return product(value->shape()) == 1; }

/// Exporters write a zero point for each channel even if all are 0.
std::optional<Scalar> only_number_in(const Value* parameter) {
  return parameter->constant ? repeated_element(*parameter->constant) : std::nullopt;
}

/// Adds a Quantize or a Dequantize of `x`, giving it its grid.
template <class Conversion>
Value* add_conversion(Site& site, Conversion conversion, Value* x, const GridValues& grid,
                      const GridReader& read) {
  Operands in({nullptr});
  const auto fill = [&](Expr& part, Value* parameter) {
    if (parameter == nullptr) return;
    Operands checked = in;
    part = read(checked, parameter, counters(x->shape()));
    if (const std::optional<Scalar> number = only_number_in(parameter)) {
      part = Expr::literal(*number);
    } else {
      in = checked;
    }
  };
  fill(conversion.grid.scale, grid.scale);
  fill(conversion.grid.zero, grid.zero);
  std::vector<Value*> inputs = joined(std::vector{x}, part_of(in.values(), 1));
  // Weights stay as their codes, which `site.add` would fold away.
  const bool has_weights =
      std::same_as<Conversion, ops::Dequantize> && x->rank() >= 2 && size_of(x->dtype()) == 1;
  return has_weights ? site.graph().add(conversion, inputs, {site.name()}) : site.add(conversion, inputs);
}

GridReader by_broadcasting(Site& site, const Value* x) {
  return [&site, x](Operands& in, Value* parameter, const Indices& at) {
    if (is_single(parameter)) return in.load(parameter, Indices(parameter->rank(), 0));
    site.check_repeats(parameter, x->shape());
    return in.broadcast(parameter, at);
  };
}

/// There is one parameter in all, one for each entry along an axis, or one for each block along it.
GridReader by_attributes(Site& site, const Value* x) {
  site.ignore({"axis"});
  return [&site, x, block = site.integer("block_size", 0)](Operands& in, Value* parameter, Indices at) {
    if (is_single(parameter)) return in.load(parameter, Indices(parameter->rank(), 0));
    const int axis = resolve_axis(site.integer("axis", 1), x->rank());
    if (block <= 0)
      return in.load(site.conform(parameter, {x->shape()[axis]}, "a scale or zero point"), Indices{at[axis]});
    Shape blocks = x->shape();
    blocks[axis] = ceil_div(blocks[axis], block);
    at[axis] = at[axis] / block;
    return in.load(site.conform(parameter, blocks, "a blocked scale or zero point"), at);
  };
}

/// The type that ONNX computes in when it is given that of a scale.
DType precision_of(const Value* scale) {
  return is_float(scale->dtype()) && !is_small(scale->dtype()) ? scale->dtype() : DType::f32;
}

Results quantize_as(Site& site, DType fallback) {
  Value* x = site.input(0);
  const GridValues grid = GridValues::of(site, 1);
  const DType dtype = site.dtype("output_dtype", grid.zero != nullptr ? grid.zero->dtype() : fallback);
  require(grid.zero == nullptr || grid.zero->dtype() == dtype, "output_dtype is {}, unlike the zero point",
          dtype);
  const ops::Quantize quantize = {.dtype = dtype,
                                  .precision = site.dtype("precision", precision_of(grid.scale)),
                                  .saturates = site.flag("saturate", true)};
  return add_conversion(site, quantize, x, grid, by_attributes(site, x));
}

template <DType fallback>
Results quantize_linear(Site& site) {
  return quantize_as(site, fallback);
}

Results dequantize_codes(Site& site, Value* codes) {
  const GridValues grid = GridValues::of(site, 1);
  common_dtype({codes, grid.zero});
  const ops::Dequantize dequantize = {site.dtype("output_dtype", precision_of(grid.scale))};
  return add_conversion(site, dequantize, codes, grid, by_attributes(site, codes));
}

Results dequantize_linear(Site& site) { return dequantize_codes(site, site.input(0)); }

/// Models from before ONNX had FP8 keep its bits in u8.
Results dequantize_fp8(Site& site) {
  Value* codes = site.input(0);
  return dequantize_codes(
      site, codes->dtype() == DType::u8 ? site.add(ops::BitCast{DType::f8e4m3fn}, {codes}) : codes);
}

Results dynamic_quantize_linear(Site& site) {
  Value* x = site.input(0);
  const auto summary = [&](DType dtype, const Formula& formula) {
    return reduce_axes(site, x, identity_permutation(x->rank()), false, dtype, formula);
  };
  Value* least = summary(x->dtype(), [](Statistics& over, const Expr& e) { return min(over.min(e), 0); });
  Value* most = summary(x->dtype(), [](Statistics& over, const Expr& e) { return max(over.max(e), 0); });
  Value* scale = site.elementwise({least, most}, x->dtype(), [](std::span<const Expr> e) {
    return select(equal(e[0], e[1]), Expr::number(1, e[0].type()), (e[1] - e[0]) / 255);
  });
  Value* zero = site.elementwise({least, scale}, DType::u8,
                                 [](std::span<const Expr> e) { return saturate(-e[0] / e[1], DType::u8); });
  return {quantized(site, x, {scale, zero}), scale, zero};
}

/// Input `index` less its zero point.
Value* centred(Site& site, size_t index, size_t zero_index, int after) {
  const GridValues grid = {.zero = site.optional_input(zero_index)};
  require(!is_float(site.input(index)->dtype()), "input {} must be integers, got {}", index,
          site.input(index)->type);
  return dequantized(site, site.input(index), grid.along(site, after), DType::i32);
}

/// Input `index` by the scale and the zero point that follow it.
Value* dequantized_input(Site& site, size_t index, int after) {
  return dequantized(site, site.input(index), GridValues::of(site, index + 1).along(site, after));
}

Results conv_integer(Site& site) {
  const int rank = site.input(0, 3)->rank();
  Value* x = centred(site, 0, 2, rank - 2);
  return convolve(site, x, centred(site, 1, 3, rank - 1), nullptr);
}

Results qlinear_conv(Site& site) {
  const int rank = site.input(0, 3)->rank();
  Value* x = dequantized_input(site, 0, rank - 2);
  Value* weights = dequantized_input(site, 3, rank - 1);
  Value* bias =
      dequantized_bias(site, site.optional_input(8), site.reshape(site.input(1), {}), site.input(4));
  return quantized(site, convolve(site, x, weights, bias), GridValues::of(site, 6).along(site, rank - 2));
}

Results matmul_integer(Site& site) {
  Value* left = centred(site, 0, 2, 1);
  return multiply_matrices(site, left, centred(site, 1, 3, 0));
}

Results qlinear_matmul(Site& site) {
  Value* left = dequantized_input(site, 0, 1);
  Value* sums = multiply_matrices(site, left, dequantized_input(site, 3, 0));
  return quantized(site, sums, GridValues::of(site, 6).along(site, 1));
}

}  // namespace

GridValues GridValues::along(Site& site, int after) const {
  const auto laid = [&](Value* parameter) {
    if (parameter == nullptr || parameter->rank() != 1) return parameter;
    return site.reshape(parameter, joined(parameter->shape(), Shape(after, 1)));
  };
  return {laid(scale), laid(zero)};
}

Value* dequantized(Site& site, Value* codes, const GridValues& grid, DType dtype) {
  const DType given = common_dtype({codes, grid.zero});
  require(given != DType::boolean && (!is_float(given) || is_small(given)),
          "it needs a quantised tensor, got {}", codes->type);
  require(grid.scale == nullptr || is_float(grid.scale->dtype()), "a scale must be a float");
  return add_conversion(site, ops::Dequantize{dtype}, codes, grid, by_broadcasting(site, codes));
}

Value* quantized(Site& site, Value* x, const GridValues& grid, DType fallback) {
  const ops::Quantize quantize = {grid.zero != nullptr ? grid.zero->dtype() : fallback};
  return add_conversion(site, quantize, x, grid, by_broadcasting(site, x));
}

Value* dequantized_bias(Site& site, Value* bias, Value* left_scale, Value* right_scale) {
  if (bias == nullptr) return nullptr;
  Value* scale = site.elementwise({left_scale, right_scale}, DType::f32,
                                  [](std::span<const Expr> e) { return e[0] * e[1]; });
  return dequantized(site, bias, {scale});
}

OperatorTable quantization_operators() {
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear<DType::u8>},
  };
}

OperatorTable model_optimizer_operators() {
  return {
      {"DequantizeLinear", dequantize_linear},
      {"QuantizeLinear", quantize_linear<DType::i8>},
      {"TRT_FP8DequantizeLinear", dequantize_fp8},
      {"TRT_FP8QuantizeLinear", quantize_linear<DType::f8e4m3fn>},
      {"TRT_INT4DequantizeLinear", dequantize_linear},
      {"TRT_INT4QuantizeLinear", quantize_linear<DType::i4>},
  };
}

}  // namespace camshaft::onnx
