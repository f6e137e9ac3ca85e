// Scales here are powers of two, so that no float is rounded and every code, ties included, must come out the
// same.
#include <random>

#include "ir/saturation.h"
#include "ops/pool.h"
#include "ops/product_of.h"
#include "ops/quantize.h"
#include "passes/fixture.h"
#include "passes/products.h"

namespace camshaft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class CodesTest : public PassTest {
 protected:
  static ops::Grid grid(double scale, int64_t zero = 0) {
    return {Expr::number(scale, DType::f32), Dim(zero)};
  }

  Value* quantize(Value* x, DType dtype, const ops::Grid& on) {
    return build().add(ops::Quantize{dtype, on}, {x});
  }
  Value* dequantize(Value* codes, const ops::Grid& on) {
    return graph.add(ops::Dequantize{DType::f32, on}, {codes});
  }
  Value* rounded(Value* x, DType dtype, const ops::Grid& on) {
    return dequantize(quantize(x, dtype, on), on);
  }

  Value* random_codes(DType dtype, const std::vector<int64_t>& shape) {
    Tensor codes(DType::i32, shape);
    const auto [least, most] = limits_of(dtype);
    std::uniform_int_distribution<int> draw(static_cast<int>(least), static_cast<int>(most));
    for (int32_t& code : codes.values<int32_t>()) code = draw(random_);
    return graph.add_constant(codes.converted(dtype));
  }

  /// With a scale, and perhaps a zero point, for each entry along `axis`.
  Value* coded_weights(const std::vector<int64_t>& shape, int axis = 0, DType dtype = DType::i8,
                       bool has_zeros = false) {
    std::vector<double> scales;
    while (std::ssize(scales) < shape[axis])
      scales.push_back(0x1p-9 / static_cast<double>(1 << scales.size() % 2));
    const Indices at = {Dim::index(axis, shape[axis])};
    ops::Grid on = {Expr::load(1, DType::f32, at)};
    std::vector<Value*> inputs = {random_codes(dtype, shape), constant({shape[axis]}, scales)};
    if (has_zeros) {
      on.zero = Expr::load(2, dtype, at);
      inputs.push_back(random_codes(dtype, {shape[axis]}));
    }
    return graph.add(ops::Dequantize{DType::f32, on}, inputs);
  }

  Value* coded_conv(Value* x, int64_t filters, int64_t size = 3) {
    std::vector<double> bias;
    while (std::ssize(bias) < filters) bias.push_back(static_cast<double>(bias.size() % 5) / 8 - 0.25);
    return conv_with(x, coded_weights({filters, x->shape()[1].value(), size, size}),
                     constant({filters}, bias));
  }

  Value* coded_input(Shape shape, DType dtype = DType::i8, int64_t zero = 0) {
    return rounded(input(std::move(shape)), dtype, grid(0x1p-6, zero));
  }

  /// Each node, with the type that it multiplies if it is a product, and the type that it stores.
  std::string steps() {
    optimized();
    std::vector<std::string> parts;
    for (const Node& step : graph.nodes()) {
      const ops::Product* product = ops::product_of(step.op);
      parts.push_back(fmt::format("{}{}:{}", step.op.name(),
                                  product != nullptr ? fmt::format("<{}>", product->operands) : "",
                                  step.output()->dtype()));
    }
    return join(parts, " ");
  }

  [[nodiscard]] const Node& last() const { return graph.nodes().back(); }

  std::mt19937 random_{5};
};

TEST_F(CodesTest, SaturationIsRecognisedAndNothingElse) {
  const Expr x = Expr::result() * 3;
  for (const DType dtype : {DType::i8, DType::u8, DType::f8e4m3fn})
    EXPECT_EQ(saturated_operand(saturate(x, dtype)), x);
  EXPECT_EQ(saturated_operand(x.cast_to(DType::i8)), std::nullopt);
  EXPECT_EQ(saturated_operand(min(max(call(Fn::round, x), -127), 127).cast_to(DType::i8)), std::nullopt);
  EXPECT_EQ(saturated_operand(min(max(x, -128), 127).cast_to(DType::i8)), std::nullopt);
}

TEST_F(CodesTest, TheFastConversionsMeanWhatTheirNestsMean) {
  const std::vector<Tensor> reals = {
      random_tensor(DType::f32, {6, 8}, 1, 300),
      tensor_of(DType::f32, {6, 2}, {1, 2, 3, 4, 5, 6, 0.5, 0.25, 9, 10, 11, 12})};
  const Indices at = counters(Shape{6, 8});
  for (const DType dtype : {DType::i8, DType::u8, DType::i4, DType::f8e4m3fn}) {
    const ops::Grid blocks = {Expr::load(1, DType::f32, Indices{at[0], at[1] / 4}),
                              Dim(is_float(dtype) ? 0 : 3)};
    const auto both_ways = [&](const Op& op, const std::vector<Tensor>& inputs, DType result) {
      Tensor slow(result, {6, 8});
      evaluate_as_nest(op, {inputs, std::span(&slow, 1)});
      EXPECT_EQ(values_of(evaluate(op, inputs, type_of(slow))), values_of(slow)) << op.str();
      return slow;
    };
    const Tensor codes = both_ways(ops::Quantize{dtype, blocks}, reals, dtype);
    both_ways(ops::Dequantize{DType::f32, blocks}, {codes, reals[1]}, DType::f32);
  }
}

TEST_F(CodesTest, AResidualBlockIsTwoIntegerProducts) {
  Value* x = coded_input({1, 4, 5, 5});
  Value* inner = rounded(relu(coded_conv(x, 4)), DType::u8, grid(0x1p-7));
  Value* sum = binary(Fn::add, rounded(coded_conv(inner, 4), DType::i8, grid(0x1p-7, 3)), x);
  output(quantize(relu(sum), DType::u8, grid(0x1p-7)));
  EXPECT_EQ(steps(), "Map:i8 Conv<i8>:u8 Conv<i8>:u8");
  EXPECT_THAT(last().op.str(), Not(HasSubstr("divide")));
}

TEST_F(CodesTest, LayersThatDifferOnlyInTheirScalesPrintAlike) {
  Value* x = coded_input({1, 4, 5, 5});
  output(quantize(silu(binary(Fn::add, coded_conv(x, 4), x)), DType::i8, grid(0.013)));
  output(quantize(silu(binary(Fn::add, coded_conv(x, 4), x)), DType::i8, grid(0.021)));
  passes::optimize(graph, Precision::fp32, Reporter());
  EXPECT_EQ(node(1).op.str(), node(2).op.str());
}

TEST_F(CodesTest, APairThatClampsStays) {
  Value* x = rounded(coded_input({40}), DType::u8, grid(0x1p-9));
  output(rounded(x, DType::i8, grid(0x1p-6)));
  EXPECT_EQ(steps(), "Map:f32");
}

TEST_F(CodesTest, AZeroPointOfMinus128BecomesUnsigned) {
  Value* codes = quantize(input({1, 4, 5, 5}), DType::i8, grid(0x1p-8, -128));
  output(coded_conv(dequantize(transpose(codes, {0, 1, 3, 2}), grid(0x1p-8, -128)), 4));
  EXPECT_EQ(steps(), "Map:u8 Transpose:u8 Conv<i8>:f32");
}

TEST_F(CodesTest, CodesThatTheCallerSeesKeepTheirType) {
  Value* codes = quantize(input({1, 4, 5, 5}), DType::i8, grid(0x1p-8, -128));
  output(codes);
  output(coded_conv(dequantize(codes, grid(0x1p-8, -128)), 4));
  EXPECT_EQ(steps(), "Map:i8 Conv<i8>:f32");
}

TEST_F(CodesTest, CodesPassThroughPoolsSlicesConcatsAndPadding) {
  const ops::Grid on = grid(0x1p-6, 9);
  Value* x = rounded(coded_conv(coded_input({1, 4, 5, 5}), 8), DType::i8, on);
  Value* joined = concat({rounded(max_pool(x, 3), DType::i8, on), slice(x, 1, 0, 4), coded_conv(x, 4)}, 1);
  output(coded_conv(pad(rounded(joined, DType::i8, on), 1, 0, 2), 4));
  EXPECT_EQ(steps(), "Map:i8 Conv<i8>:i8 Pool:i8 Slice:i8 Conv<i8>:i8 Concat:i8 Map:i8 Conv<i8>:f32");
}

TEST_F(CodesTest, AQuantizeMovesInFrontOfAMaximum) {
  output(quantize(max_pool(relu(conv_with(input({1, 1, 5, 5}), constant({3, 1, 1, 1}, {1, -2, 4}))), 3),
                  DType::u8, grid(0x1p-7)));
  EXPECT_EQ(steps(), "Conv<f32>:u8 Pool:u8");
}

TEST_F(CodesTest, APoolSumsCodesAndItsPaddingIsZero) {
  const ops::WindowAxis axis = {.size = 3, .stride = 2, .pad_before = 1, .pad_after = 1};
  Value* x = coded_input({1, 4, open_size("height", 6), 5}, DType::u8, 77);
  output(build().add(ops::Pool{{axis, axis}, Reduction::sum, Expr::result() / 8}, {x}));
  EXPECT_EQ(steps(), "Map:u8 Pool:f32");
}

TEST_F(CodesTest, WeightsKeepTheirScalesThroughViews) {
  Value* weights = transpose(reshape(coded_weights({6, 8, 1, 1}), {6, 8}), {1, 0});
  output(matmul(coded_input({3, 8}, DType::u8, 100), weights));
  EXPECT_EQ(steps(), "Map:u8 MatMul<i8>:f32");
}

TEST_F(CodesTest, ActivationsMultiplyEachOther) {
  Value* keys = transpose(coded_input({2, 1, 5, 8}, DType::u8, 90), {0, 1, 3, 2});
  output(matmul(coded_input({2, 3, open_size("rows", 4), 8}, DType::u8, 101), keys));
  EXPECT_THAT(steps(), HasSubstr("MatMul<i8>:f32"));
}

TEST_F(CodesTest, AnyWindowHonoursAnyZeroPoints) {
  const auto draw = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  };
  for (int trial = 0; trial < 60; ++trial) {
    graph = Graph();
    const int64_t groups = draw(1, 3);
    std::vector<int64_t> filters = {groups * draw(1, 3), draw(1, 2)};
    Shape shape = {draw(1, 2), groups * filters[1]};
    ops::Window window(draw(1, trial % 10 == 0 ? 3 : 2));
    for (ops::WindowAxis& axis : window) {
      axis = {draw(1, 3), draw(1, 2), draw(1, 2), draw(0, 3), draw(0, 3)};
      const int64_t size =
          std::max(axis.span() - (axis.pad_before + axis.pad_after).value(), int64_t{1}) + draw(0, 3);
      shape.push_back(trial % 2 == 0 ? open_size(fmt::format("size{}", shape.size()), size) : Dim(size));
      filters.push_back(axis.size);
    }
    const DType dtype = std::array{DType::i8, DType::u8, DType::i4, DType::u4}[draw(0, 3)];
    Value* x = coded_input(shape, DType::u8, draw(0, 255));
    Value* weights = trial % 5 == 0 ? coded_input(to_shape(filters), DType::u8, draw(0, 255))
                                    : coded_weights(filters, 0, dtype, trial % 3 != 0);
    Value* sums = build().add(ops::Conv{window, groups, {}}, {x, weights});
    output(rounded(sums, DType::i8, grid(0x1p-6, draw(-9, 9))));
    ASSERT_THAT(steps(), Not(HasSubstr("Conv<f32>"))) << graph.str();
  }
}

TEST_F(CodesTest, AWindowWithManyBordersIsPaddedInMemory) {
  Value* x = coded_input({1, 1, 3, 3}, DType::i8, 7);
  output(conv_with(x, coded_weights({3, 1, 27, 27}, 0, DType::i4)));
  optimized();
  EXPECT_TRUE(passes::multiplies_codes(last()));
  EXPECT_EQ(last().inputs[0]->shape(), (Shape{1, 1, 29, 29}));
}

TEST_F(CodesTest, ScalesThatChangeAlongTheSumStayInFloat) {
  output(matmul(coded_input({3, 8}), coded_weights({8, 6}, 0)));
  EXPECT_EQ(steps(), "Map:f32 MatMul<f32>:f32");
  EXPECT_THAT(last().note, HasSubstr("changes along the sum"));
}

TEST_F(CodesTest, ASumThatCouldOverflowStaysInFloat) {
  const Dim depth = open_size("depth", 5);
  output(relu(matmul(coded_input({3, depth}), coded_input({depth, 4}))));
  EXPECT_THAT(steps(), HasSubstr("MatMul<f32>"));
  EXPECT_THAT(last().note, HasSubstr("overflow 32 bits"));
}

TEST_F(CodesTest, Fp8IsMultipliedOnlyWhereTheDeviceCan) {
  const auto describe = [&](bool has_fp8) {
    graph = Graph();
    Value* x = rounded(input({3, 8}), DType::f8e4m3fn, grid(0x1p-8));
    Value* hidden =
        rounded(matmul(x, coded_weights({8, 6}, 1, DType::f8e4m3fn)), DType::f8e4m3fn, grid(0x1p-7));
    output(matmul(hidden, coded_weights({6, 4}, 1, DType::f8e4m3fn)));
    const std::vector<Tensor> expected = evaluate(graph, random_inputs());
    passes::optimize(graph, passes::Scheme{.has_fp8 = has_fp8}, Reporter());
    EXPECT_TRUE(near(evaluate(graph, random_inputs())[0], expected[0], 1e-6));
    EXPECT_EQ(graph.nodes().size(), 3);
    return fmt::format("{} {} {}", ops::product_of(last().op)->operands, last().inputs[0]->dtype(),
                       last().note);
  };
  EXPECT_EQ(describe(true), "f8e4m3fn f8e4m3fn ");
  EXPECT_EQ(describe(false), "f32 f32 not in 8 bits: this device has no FP8 arithmetic");
}

}  // namespace
}  // namespace camshaft::testing
