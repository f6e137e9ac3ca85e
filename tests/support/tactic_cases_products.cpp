// Convolutions and matrix products.
#include <cmath>

#include "ops/conv.h"
#include "ops/conv_pair.h"
#include "ops/matmul.h"
#include "support/tactic_cases.h"

namespace camshaft::testing {
namespace {

using plan::Operand;

/// What an epilogue may load.
struct Extras {
  std::vector<Operand>& inputs;
  const Operand& output;
  int column_axis;

  [[nodiscard]] Expr load(const Operand& operand, const Indices& at) const {
    inputs.push_back(operand);
    return Expr::load(static_cast<int>(inputs.size()) - 1, operand.dtype(), at);
  }
  [[nodiscard]] Indices here() const { return counters(output.shape()); }
  [[nodiscard]] Expr skip() const { return load(output, here()); }
  [[nodiscard]] Expr per_column() const {
    return load(random_constant(DType::f32, {output.shape()[column_axis]}), {here()[column_axis]});
  }
};

using Epilogue = Expr (*)(const Expr& sum, const Extras& extras);

Expr plain(const Expr& sum, const Extras& /*extras*/) { return sum; }
Expr relu(const Expr& sum, const Extras& /*extras*/) { return max(sum, 0); }
Expr clip(const Expr& sum, const Extras& /*extras*/) { return min(max(sum, -0.25), 0.75); }
Expr silu(const Expr& sum, const Extras& /*extras*/) { return sum * call(Fn::sigmoid, sum); }
Expr gelu(const Expr& sum, const Extras& /*extras*/) {
  return sum * 0.5 * (call(Fn::erf, sum * std::sqrt(0.5)) + 1);
}
Expr residual(const Expr& sum, const Extras& extras) { return max(sum + extras.skip(), 0); }
Expr silu_residual(const Expr& sum, const Extras& extras) { return extras.skip() + silu(sum, extras); }
Expr prelu(const Expr& sum, const Extras& extras) { return select(sum < 0, sum * extras.per_column(), sum); }
/// One factor for each image and channel, as in squeeze-and-excitation.
Expr gated(const Expr& sum, const Extras& extras) {
  const Shape& shape = extras.output.shape();
  return sum * extras.load(row_major(extras.output.dtype(), {shape[0], shape[1]}),
                           {extras.here()[0], extras.here()[1]});
}
/// Depends on where the element lies, as a detector's grid or a causal mask does.
Expr positional(const Expr& sum, const Extras& extras) {
  const Indices at = extras.here();
  return sum + Expr(at.back() - at[at.size() - 2]).cast_to(DType::f32) * 0.0625;
}

/// Adds the bias and the epilogue's operands to the two factors in `inputs`.
ops::Product product_of(DType operands, const Dim& columns, bool bias, Epilogue epilogue,
                        const Extras& extras) {
  if (bias) {
    const DType dtype = operands == DType::f16 ? DType::f32 : operands;
    extras.inputs.push_back(random_constant(dtype, {columns}));
  }
  return {operands, bias, epilogue(Expr::result(0, operands), extras)};
}

/// Scaled so that sums of `depth` products are of order 1.
Operand weights_of(DType operands, const Shape& shape, const Dim& depth) {
  return random_constant(operands == DType::f16 ? DType::f32 : operands, shape,
                         3 / std::sqrt(static_cast<double>(depth.value())));
}

enum class Storage : uint8_t { channels_last, channel_slice, model_order };

struct ConvCase {
  std::string_view name;
  Shape input;
  int64_t filters;
  ops::Window window;
  Epilogue epilogue = plain;
  int64_t groups = 1;
  bool bias = true;
  bool constant_weights = true;
  Storage from = Storage::channels_last;
  Storage to = Storage::channels_last;
  std::vector<Sizes> sizes = {{}};
  bool pairs = false;  // If the factors are f32, they may be carried as pairs of halves.
  Shape phases;
};

/// A model's own inputs and outputs are f32, whatever the precision inside.
Operand stored(Storage storage, DType dtype, const Shape& shape) {
  if (storage == Storage::model_order) return row_major(arithmetic_type(dtype), shape);
  return pixels(dtype, shape, storage == Storage::channel_slice ? 24 : 0);
}

TacticCase conv_case(const ConvCase& conv, DType dtype) {
  Shape filter = ops::taps_of(conv.window);
  filter.insert(filter.begin(), conv.input[1] / conv.groups);
  const Dim depth = product(filter);
  filter.insert(filter.begin(), conv.filters);

  std::vector<Operand> inputs = {stored(conv.from, dtype, conv.input), conv.constant_weights
                                                                           ? weights_of(dtype, filter, depth)
                                                                           : row_major(dtype, filter)};
  ops::Conv op = {conv.window, conv.groups, ops::Product::of(dtype), conv.phases};
  const Operand output = stored(conv.to, dtype, op.infer(std::array{inputs[0].type, inputs[1].type}).shape);
  op.product = product_of(dtype, conv.filters, conv.bias, conv.epilogue, {inputs, output, 1});
  op.product.may_pair_halves = conv.pairs && dtype == DType::f32;
  return make_case(fmt::format("{}_{}", conv.name, dtype), op, inputs, output, conv.sizes);
}

/// `conv` is the depthwise one, but for its input's channels.
TacticCase pair_case(const ConvCase& conv, Epilogue between) {
  constexpr DType f16 = DType::f16;
  std::vector<Operand> none;
  const Operand x = stored(conv.from, f16, conv.input);
  const Operand output = stored(conv.to, f16, ops::windowed_shape(conv.window, x.type, conv.filters));
  const auto product_with = [&](Epilogue ending) {
    return ops::Product{f16, true, ending(Expr::result(), {none, output, 1})};
  };
  const Shape taps = ops::taps_of(conv.window);
  const Operand bias = random_constant(DType::f32, {conv.filters});
  return make_case(std::string(conv.name),
                   ops::ConvPair{{square(1), 1, product_with(between)},
                                 {conv.window, conv.filters, product_with(conv.epilogue)}},
                   {x, weights_of(f16, {conv.filters, 1, taps[0], taps[1]}, product(taps)), bias,
                    weights_of(f16, {conv.filters, conv.input[1], 1, 1}, conv.input[1]),
                    random_constant(DType::f32, {conv.filters}, 0.5)},
                   output, conv.sizes);
}

/// The prologue normalises each channel, and gates it for each image. It does not keep zeros.
TacticCase prologue_case(const ConvCase& conv) {
  TacticCase test = conv_case(conv, DType::f16);
  plan::Problem& problem = test.problem;
  const Indices loops = counters(problem.nest().extents());
  const Extras extras = {problem.inputs, problem.output, 1};
  const Expr shift = extras.load(random_constant(DType::f32, {conv.input[1]}), {loops.back()});
  const Expr gate =
      extras.load(row_major(DType::f16, {conv.input[0], conv.input[1]}), {loops[0], loops.back()});
  ops::Conv op = *problem.op.as<ops::Conv>();
  op.prologue = max(Expr::result() + shift, 0) * gate;
  problem.op = op;
  return test;
}

struct MatMulCase {
  std::string_view name;
  Operand a;
  Operand b;
  Epilogue epilogue = plain;
  bool bias = false;
  std::vector<Sizes> sizes = {{}};
};

TacticCase matmul_case(const MatMulCase& matmul, DType dtype) {
  TensorType type = ops::MatMul{ops::Product::of(dtype)}.infer(std::array{matmul.a.type, matmul.b.type});
  const Operand output = Operand::dense(type);
  std::vector<Operand> inputs = {matmul.a, matmul.b};
  const ops::MatMul op = {
      product_of(dtype, type.shape.back(), matmul.bias, matmul.epilogue, {inputs, output, type.rank() - 1})};
  return make_case(fmt::format("{}_{}", matmul.name, dtype), op, inputs, output, matmul.sizes);
}

std::vector<ConvCase> conv_cases() {
  const Dim n = Dim::symbol(0, "n");
  const Dim height = Dim::symbol(1, "height", {.least = 1});
  const Dim width = Dim::symbol(2, "width", {.least = 1});
  const std::vector<Sizes> batches = {{1}, {0}, {5}, {3}};
  const std::vector<Sizes> pictures = {{1, 1, 1}, {0, 4, 4}, {1, 23, 6}, {2, 9, 14}};
  const auto patches = [](int64_t size) { return ops::Window(2, {size, size}); };
  const ops::Window lopsided = {{3, 2, 1, 0, 2}, {2, 3, 1, 1, 0}};
  constexpr Storage slice = Storage::channel_slice;
  constexpr Storage nchw = Storage::model_order;
  // clang-format off
  return {
      {"conv_1x1", {2, 72, 13, 11}, 168, square(1), relu},
      {"conv_1x1_wide", {1, 256, 13, 11}, 256, square(1), residual},
      {.name = "conv_1x1_strided", .input = {3, 136, 13, 10}, .filters = 80, .window = square(1, 2), .bias = false},
      {"conv_1x1_one_pixel", {3, 136, 1, 1}, 20, square(1), silu},
      {.name = "conv_1x1_to_nchw", .input = {2, 20, 9, 7}, .filters = 4, .window = square(1), .epilogue = positional, .to = nchw},
      {"conv_3x3", {2, 64, 10, 9}, 80, square(3), silu_residual},
      {"conv_3x3_odd_channels", {2, 20, 11, 7}, 21, square(3), gated},
      {"conv_3x3_many_pixels", {3, 8, 56, 56}, 16, square(3), relu},
      {"conv_3x3_deep", {1, 512, 7, 7}, 48, square(3), residual},
      {"conv_3x3_strided", {2, 72, 15, 12}, 168, square(3, 2), prelu},
      {"conv_3x3_dilated", {1, 24, 14, 13}, 20, square(3, 1, 3), clip},
      {.name = "conv_3x3_slices", .input = {2, 32, 9, 10}, .filters = 40, .window = square(3), .epilogue = silu_residual, .from = slice, .to = slice},
      {.name = "conv_lopsided", .input = {2, 24, 12, 17}, .filters = 20, .window = lopsided, .epilogue = gelu, .bias = false},
      {"conv_halo_many_tiles", {2, 40, 35, 43}, 48, square(3), silu_residual},
      {"conv_halo_strided_deep", {1, 208, 37, 34}, 200, square(3, 2), relu},
      {"conv_halo_row", {1, 32, 9, 41}, 24, {{1}, {7, 1, 1, 3, 3}}},
      {"conv_halo_groups", {2, 64, 17, 9}, 48, square(5), relu, 2},
      {.name = "conv_stem_7x7", .input = {2, 3, 30, 34}, .filters = 64, .window = square(7, 2), .epilogue = relu, .from = nchw},
      {.name = "conv_stem_3x3_strided", .input = {2, 3, 37, 42}, .filters = 16, .window = square(3, 2), .epilogue = silu, .from = nchw, .pairs = true},
      {.name = "conv_stem_3x3", .input = {1, 3, 19, 21}, .filters = 20, .window = square(3), .from = nchw, .pairs = true},
      {.name = "conv_stem_4x4", .input = {2, 3, 28, 36}, .filters = 96, .window = patches(4), .from = nchw, .pairs = true},
      {.name = "conv_stem_16x16", .input = {2, 3, 48, 64}, .filters = 80, .window = patches(16), .from = nchw},
      {.name = "conv_stem_grey", .input = {3, 1, 14, 14}, .filters = 8, .window = square(5), .epilogue = relu, .from = nchw},
      {"conv_5x5_one_pixel", {3, 16, 1, 1}, 2, square(5, 2), residual},
      {"conv_groups", {2, 48, 9, 8}, 72, square(3), relu, 3},
      {"conv_narrow_groups", {1, 20, 9, 8}, 15, square(3, 2), plain, 5},
      {"conv_1d", {2, 24, 75}, 40, square(5, 2, 2, 1), relu},
      {"conv_3d", {2, 8, 5, 6, 7}, 20, square(3, 1, 1, 3), silu},
      {.name = "conv_live_weights", .input = {2, 8, 7, 9}, .filters = 12, .window = square(3), .constant_weights = false},
      {.name = "conv_open_batch", .input = {n, 40, 7, 9}, .filters = 24, .window = square(3), .epilogue = residual, .sizes = batches},
      {.name = "conv_open_picture", .input = {n, 24, height, width}, .filters = 40, .window = square(3, 2), .epilogue = silu, .sizes = pictures},
      {.name = "conv_1x1_open_picture", .input = {n, 72, height, width}, .filters = 24, .window = square(1), .sizes = pictures},
      {.name = "conv_stem_open_picture", .input = {n, 3, height, width}, .filters = 16, .window = square(3, 2), .from = nchw, .sizes = pictures, .pairs = true},
      {"depthwise_3x3", {2, 72, 13, 11}, 72, square(3), clip, 72},
      {"depthwise_3x3_strided", {2, 20, 15, 14}, 20, square(3, 2), residual, 20},
      {.name = "depthwise_5x5_slices", .input = {1, 136, 9, 10}, .filters = 136, .window = square(5), .epilogue = silu, .groups = 136, .from = slice, .to = slice},
      {.name = "depthwise_dilated", .input = {1, 24, 12, 13}, .filters = 24, .window = square(3, 1, 2), .groups = 24, .bias = false},
      {"depthwise_7x7", {2, 24, 14, 15}, 24, square(7), residual, 24},
      {"depthwise_21x21", {1, 16, 12, 23}, 16, square(21), plain, 16},
      {"depthwise_multiplier", {2, 12, 8, 9}, 24, square(3), relu, 12},
      {"depthwise_one_padded_row", {2, 33, 1, 7}, 66, square(5), relu, 33},
      {.name = "depthwise_open_picture", .input = {n, 16, height, width}, .filters = 16, .window = square(5, 2), .groups = 16, .sizes = pictures},
  };
  // clang-format on
}

std::vector<MatMulCase> matmul_cases(DType dtype) {
  const Dim n = Dim::symbol(0, "n");
  const auto rows = [&](const Shape& shape) {
    return padded({dtype, shape}, identity_permutation(static_cast<int>(shape.size())));
  };
  const auto weights = [&](int64_t depth, int64_t columns) {
    return weights_of(dtype, {depth, columns}, depth);
  };
  const Operand heads = padded({dtype, {2, 3, 37, 24}}, {0, 2, 1, 3});
  const Operand keys = padded({dtype, {2, 3, 24, 37}}, {0, 3, 1, 2});
  const std::vector<Sizes> lengths = {{1}, {0}, {131}, {19}};
  return {
      {"matmul_weights", rows({2, 75, 136}), weights(136, 168), gelu, true},
      {"matmul_residual", rows({197, 72}), weights(72, 256), residual, true},
      {"matmul_odd", rows({33, 21}), weights(21, 5), prelu},
      {"matmul_one_row", rows({1, 1032}), weights(1032, 250), plain, true},
      {"matmul_queries_by_keys", heads, keys, positional},
      {"matmul_row_major", rows({3, 37, 45}), rows({3, 45, 24})},
      {"matmul_broadcast_batch", rows({2, 1, 19, 40}), padded({dtype, {1, 3, 40, 22}}, {0, 1, 3, 2})},
      {"matmul_weights_first", weights_of(dtype, {20, 36}, 36), misaligned(row_major(dtype, {36, 51})), relu},
      {"matmul_open_rows", rows({n, 72}), weights(72, 80), silu, true, lengths},
      {"matmul_open_depth", row_major(dtype, {2, 9, n}), rows({2, n, 16}), plain, false, lengths},
  };
}

}  // namespace

void add_product_cases(Cases& cases, DType operands) {
  for (const ConvCase& conv : conv_cases()) cases.push_back(conv_case(conv, operands));
  for (const MatMulCase& matmul : matmul_cases(operands)) cases.push_back(matmul_case(matmul, operands));
}

void add_fused_conv_cases(Cases& cases) {
  const Dim n = Dim::symbol(0, "n");
  const Shape open = {n, 24, Dim::symbol(1, "height", {.least = 1}), Dim::symbol(2, "width", {.least = 1})};
  const std::vector<Sizes> pictures = {{1, 1, 1}, {0, 4, 4}, {1, 23, 6}, {2, 9, 14}};
  constexpr Storage slice = Storage::channel_slice;
  // clang-format off
  cases.insert(cases.end(), {
      conv_case({.name = "fused_phases", .input = {2, 40, 7, 9}, .filters = 96, .window = square(1), .epilogue = prelu, .to = slice, .phases = {2, 2}}, DType::f16),
      conv_case({.name = "fused_phases_3x3", .input = open, .filters = 48, .window = square(3), .epilogue = residual, .sizes = pictures, .phases = {3, 2}}, DType::f16),
      prologue_case({"fused_prologue", {3, 100, 9, 7}, 40, square(1), residual}),
      prologue_case({.name = "fused_prologue_open", .input = open, .filters = 128, .window = square(1), .epilogue = relu, .from = slice, .sizes = pictures}),
      pair_case({"fused_pair_strided", {2, 16, 31, 34}, 96, square(3, 2), clip}, clip),
      pair_case({"fused_pair_5x5", {2, 42, 14, 17}, 88, square(5), silu}, silu),
      pair_case({.name = "fused_pair_deep", .input = {1, 192, 9, 7}, .filters = 72, .window = square(5, 2), .from = slice, .to = slice}, gelu),
      pair_case({.name = "fused_pair_lopsided", .input = {1, 3, 12, 17}, .filters = 8, .window = {{3, 2, 1, 0, 2}, {2, 1, 1, 1, 0}}, .to = Storage::model_order}, relu),
      pair_case({.name = "fused_pair_open", .input = open, .filters = 144, .window = square(3), .epilogue = relu, .sizes = pictures}, plain),
  });
  // clang-format on
}

void add_rare_product_cases(Cases& cases) {
  for (const DType dtype : {DType::i32, DType::f64}) {
    cases.push_back(conv_case({"conv_3x3", {1, 3, 6, 5}, 4, square(3, 2), relu}, dtype));
    cases.push_back(matmul_case(
        {"matmul_weights", row_major(dtype, {2, 7, 13}), weights_of(dtype, {13, 9}, 13), plain, true},
        dtype));
  }
}

}  // namespace camshaft::testing
