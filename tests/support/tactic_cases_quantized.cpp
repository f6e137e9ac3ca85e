// Products of bytes, FP8, BF16 and TF32, and the pools and maps that lie between quantised layers.
#include <cmath>

#include "ir/saturation.h"
#include "ops/conv.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "support/tactic_cases.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

using plan::Operand;
using enum DType;

constexpr DType fp8 = f8e4m3fn;

Expr real(const Expr& x) { return x.cast_to(f32); }

/// A product that is being put together.
struct Layer {
  std::vector<Operand> inputs;
  Operand output;
  int column_axis;
  Dim depth;

  Expr load(const Operand& operand, const Indices& at) {
    inputs.push_back(operand);
    return Expr::load(static_cast<int>(inputs.size()) - 1, operand.dtype(), at);
  }
  [[nodiscard]] Indices here() const { return counters(output.shape()); }
  [[nodiscard]] int64_t columns() const { return output.shape()[column_axis].value(); }
  Expr per_column(const Tensor& values) { return load(Operand::of_constant(values), {here()[column_axis]}); }
  Expr number(double value) { return load(Operand::of_constant(tensor_of(f32, {2}, {0, value})), {1}); }
  Expr skip() { return real(load(output, here())); }

  /// The sum, brought to order 1 by a scale and a shift for each column.
  Expr scaled(const Expr& sum) {
    const double typical =
        std::sqrt(static_cast<double>(depth.value())) * (is_float(sum.type()) ? 0.3 : 8000);
    const Expr scale = per_column(random_tensor(f32, {columns()}, 7, 1 / typical));
    return real(sum) * scale + per_column(random_tensor(f32, {columns()}, 8));
  }
  /// Some values lie beyond the type's ends. None lies near FP8's zero, where a small error is many steps.
  Expr stored(const Expr& x) {
    if (size_of(output.dtype()) > 1) return x;
    return saturate(output.dtype() == fp8 ? (x + 0.5) * number(150) : x * number(90), output.dtype());
  }
};

using Ending = Expr (*)(const Expr& sum, Layer& layer);

Expr whole_sum(const Expr& sum, Layer& /*layer*/) { return sum; }
Expr rescaled(const Expr& sum, Layer& layer) { return layer.stored(layer.scaled(sum)); }
Expr rectified(const Expr& sum, Layer& layer) { return layer.stored(max(layer.scaled(sum), 0)); }
Expr with_skip(const Expr& sum, Layer& layer) {
  const Expr x = layer.scaled(sum);
  const Expr skip = layer.skip();
  return layer.stored(max(x + skip * layer.number(size_of(layer.output.dtype()) == 1 ? 0.004 : 1), 0));
}
Expr silu_with_skip(const Expr& sum, Layer& layer) {
  const Expr x = layer.scaled(sum);
  return layer.stored(x * call(Fn::sigmoid, x) + (layer.skip() - 3) * 0.004);
}
Expr with_gelu(const Expr& sum, Layer& layer) {
  const Expr x = layer.scaled(sum);
  return layer.stored(x * 0.5 * (call(Fn::erf, x / std::sqrt(2)) + 1));
}
/// What a zero point adds to a padded convolution: a correction that differs in the first row and column.
Expr with_border(const Expr& sum, Layer& layer) {
  const Indices at = layer.here();
  const Operand table = Operand::of_constant(random_bytes(i8, {2, 2, layer.columns()}, 9).converted(i32));
  return rescaled(sum + layer.load(table, {min(at[2], 1), min(at[3], 1), at[1]}) * 50, layer);
}
/// The same as a known zero point has it: only the first row and column load anything, and sums may start
/// from that.
Expr with_padding(const Expr& sum, Layer& layer) {
  const Indices at = layer.here();
  const Operand table =
      Operand::of_constant(random_tensor(f32, {3, layer.columns()}, 9, 30'000).converted(i32));
  return silu_with_skip(sum + layer.load(table, {2 - 2 * min(at[2], 1) - min(at[3], 1), at[1]}), layer);
}
/// What a zero point that is only known at run time adds.
Expr with_live_zero(const Expr& sum, Layer& layer) {
  const Expr zero = layer.load(row_major(u8, {}), {});
  return sum - zero * layer.per_column(random_bytes(i8, {layer.columns()}, 9).converted(i32));
}

struct Kinds {
  DType input;
  DType output;
  Ending ending;
  bool bias = false;
};

DType operands_for(DType input) { return is_float(input) ? input : i8; }

Operand filters_for(DType input, const Shape& shape) {
  return is_float(input) ? random_constant(input, shape)
                         : Operand::of_constant(random_bytes(i8, evaluate(shape), 5));
}

/// Factors of f32 may be rounded to TF32.
ops::Product finished(Layer& layer, const Kinds& kinds) {
  const DType operands = operands_for(kinds.input);
  if (kinds.bias) {
    const Tensor bias = random_tensor(f32, {layer.columns()}, 6, is_float(operands) ? 1 : 30'000);
    layer.inputs.push_back(Operand::of_constant(is_float(operands) ? bias : bias.converted(i32)));
  }
  return {.operands = operands,
          .has_bias = kinds.bias,
          .epilogue = kinds.ending(Expr::result(0, operands), layer),
          .may_use_tf32 = operands == f32};
}

struct QuantizedConv {
  std::string_view name;
  Kinds kinds;
  Shape input;
  int64_t filters;
  ops::Window window;
  int64_t groups = 1;
  int64_t spare = 0;
  std::vector<Sizes> sizes = {{}};
};

TacticCase case_of(const QuantizedConv& conv) {
  Shape filter = ops::taps_of(conv.window);
  filter.insert(filter.begin(), {conv.filters, conv.input[1] / conv.groups});
  const bool picture = conv.input[1] == 3;
  const Operand x =
      picture ? row_major(conv.kinds.input, conv.input) : pixels(conv.kinds.input, conv.input, conv.spare);
  Layer layer = {
      {x, filters_for(x.dtype(), filter)},
      pixels(conv.kinds.output, ops::windowed_shape(conv.window, x.type, conv.filters), conv.spare),
      1,
      product(filter) / conv.filters};
  const ops::Conv op = {conv.window, conv.groups, finished(layer, conv.kinds)};
  return make_case(fmt::format("quantized_{}_{}", conv.name, x.dtype()), op, layer.inputs, layer.output,
                   conv.sizes);
}

TacticCase product_case(std::string_view name, const Kinds& kinds, const Shape& left, const Operand& right) {
  const int rank = static_cast<int>(left.size());
  Shape shape = left;
  shape.back() = right.shape().back();
  Layer layer = {{padded({kinds.input, left}, identity_permutation(rank)), right},
                 row_major(kinds.output, shape),
                 rank - 1,
                 left.back()};
  const ops::MatMul op = {finished(layer, kinds)};
  return make_case(fmt::format("quantized_{}_{}", name, kinds.input), op, layer.inputs, layer.output);
}

void add_quantized_products(Cases& cases) {
  const Dim n = Dim::symbol(0, "n");
  const Dim side = Dim::symbol(1, "side", {.least = 1});
  // clang-format off
  const std::vector<QuantizedConv> convs = {
      {"conv_1x1", {u8, u8, with_skip}, {2, 64, 9, 8}, 128, square(1)},
      {"conv_3x3_slices", {i8, i8, silu_with_skip}, {1, 80, 9, 8}, 80, square(3), 1, 48},
      {"conv_3x3_deep", {i8, f16, rescaled, true}, {1, 160, 7, 6}, 32, square(3, 2)},
      {"conv_3x3_odd_channels", {u8, u8, with_border, true}, {2, 21, 7, 9}, 19, square(3)},
      {"conv_zero_in_padding", {u8, u8, with_padding}, {2, 80, 9, 8}, 72, square(3)},
      {"conv_zero_in_padded_groups", {u8, u8, with_padding, true}, {1, 64, 6, 7}, 38, square(3), 2},
      {"conv_zero_in_padded_stem", {u8, u8, with_padding}, {1, 3, 21, 37}, 32, square(3, 2)},
      {"conv_groups", {u8, i8, rectified}, {1, 64, 6, 7}, 40, square(3, 2), 2},
      {"conv_narrow_groups", {i8, i32, whole_sum, true}, {1, 20, 9, 8}, 15, square(3), 5},
      {"conv_open_picture", {u8, u8, rectified}, {n, 48, side, 5}, 24, square(3, 2), 1, 0, {{1, 1}, {0, 4}, {2, 9}}},
      {"conv_stem", {u8, u8, with_border, true}, {2, 3, 21, 37}, 32, square(3, 2)},
      {"conv_stem", {f16, i8, rectified}, {1, 3, 20, 34}, 64, square(7, 2)},
      {"conv_stem", {f32, f32, rescaled}, {1, 3, 19, 21}, 20, square(3)},
      {"conv_3x3", {fp8, fp8, with_skip}, {1, 48, 9, 8}, 64, square(3)},
      {"conv_3x3", {bf16, bf16, with_skip, true}, {1, 48, 9, 8}, 32, square(3)},
      {"conv_3x3", {f32, f32, with_skip, true}, {1, 20, 9, 8}, 24, square(3, 2)},
      {"depthwise", {u8, u8, rectified, true}, {2, 72, 9, 11}, 72, square(3), 72},
      {"depthwise_zero_in_padding", {u8, u8, with_padding}, {2, 21, 9, 11}, 21, square(3), 21},
      {"depthwise_strided", {i8, i8, with_border}, {1, 21, 12, 9}, 21, square(5, 2), 21},
  };
  // clang-format on
  for (const QuantizedConv& conv : convs) cases.push_back(case_of(conv));
  cases.push_back(product_case("matmul_gelu", {i8, i8, with_gelu}, {2, 37, 136}, filters_for(i8, {136, 64})));
  cases.push_back(product_case("matmul_live_zero", {u8, i32, with_live_zero, true}, {3, 1040},
                               Operand::of_constant(random_bytes(u8, {1040, 50}, 5))));
  cases.push_back(product_case("matmul_activations", {u8, f32, rescaled}, {3, 19, 40},
                               padded({i8, {3, 40, 22}}, {0, 2, 1})));
  cases.push_back(product_case("matmul_skip", {fp8, f16, with_skip}, {70, 144}, filters_for(fp8, {144, 96})));
  cases.push_back(product_case("matmul_activations", {f32, f32, rescaled}, {2, 19, 36},
                               padded({f32, {2, 36, 22}}, {0, 2, 1})));
}

void add_quantized_pools(Cases& cases) {
  const auto add = [&](std::string_view name, DType dtype, const ops::Pool& pool) {
    const Operand x = pixels(dtype, {2, 40, 9, 10});
    cases.push_back(make_case(fmt::format("quantized_{}_{}", name, dtype), pool, {x},
                              pixels(dtype, ops::windowed_shape(pool.window, x.type, 40))));
  };
  add("max_pool", i8, {square(3, 2), Reduction::max, Expr::result(0, i8)});
  add("max_pool", fp8, {square(3), Reduction::max, Expr::result()});
  add("mean_pool", u8, {square(3), Reduction::sum, saturate(real(Expr::result(0, u8)) * 0.15, u8)});

  const Operand x = pixels(u8, {2, 48, 7, 7});
  const Expr element = Expr::load(0, u8, counters(x.shape())) - 128;
  const Nest mean = {{2, 48}, {7, 7}, {}, {{Reduction::sum, element}}, real(Expr::result(0, u8)) * 0.02};
  cases.push_back(make_case("quantized_mean_u8", ops::Reduce{f32, mean}, {x}, row_major(f32, {2, 48})));
}

/// Ties, both ends, infinities and NaN, all of which must come out exactly.
void add_saturations(Cases& cases) {
  std::vector<double> values = {NAN, INFINITY, -INFINITY, 3e9,     -3e9,    448,
                                464, 465,      -500,      0x1p-10, 0x3p-10, -0.0};
  for (int quarters = -530; values.size() < 1600; ++quarters) values.push_back(quarters / 4.0);
  const Operand x = Operand::of_constant(tensor_of(f32, {1600}, values));
  for (const DType dtype : {i8, u8, fp8}) {
    const ops::Map map = {{dtype, x.shape()}, saturate(Expr::load(0, f32, counters(x.shape())), dtype)};
    cases.push_back(
        make_case(fmt::format("quantized_saturation_{}", dtype), map, {x}, row_major(dtype, x.shape())));
  }
  // The assembler would fold this maximum into an instruction that the GPU refuses.
  const ops::Map relu = {{u8, x.shape()}, saturate(max(Expr::load(0, f32, counters(x.shape())), 0), u8)};
  cases.push_back(make_case("quantized_relu_u8", relu, {x}, row_major(u8, x.shape())));

  const Operand a = pixels(u8, {1, 35, 5, 6});
  const Operand b = pixels(i8, a.shape());
  const Indices at = counters(a.shape());
  const Expr sum =
      (real(Expr::load(0, u8, at)) - 120) * 0.75 + real(saturate(real(Expr::load(1, i8, at)) * 1.5, i8));
  cases.push_back(make_case("quantized_add_i8", ops::Map{b.type, saturate(sum, i8)}, {a, b}, b));
}

}  // namespace

void add_quantized_cases(Cases& cases) {
  add_quantized_products(cases);
  add_quantized_pools(cases);
  add_saturations(cases);
}

}  // namespace camshaft::testing
