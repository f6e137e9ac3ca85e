#include <limits>

#include "fixture.h"
#include "ops/product_of.h"
#include "ops/reduce.h"
#include "ops/roi_align.h"
#include "ops/scan.h"
#include "ops/sort.h"

namespace camshaft::testing {
namespace {

class Fp16 : public PassTest {
 protected:
  /// Each node as "name:stored type", and a product as "name(operand type):stored type".
  std::string narrowed() { return narrowed(random_inputs()); }

  std::string narrowed(const std::vector<Tensor>& inputs) {
    optimized(Precision::fp16, inputs);
    std::vector<std::string> parts;
    for (const Node& step : graph.nodes()) {
      const ops::Product* product = ops::product_of(step.op);
      const std::string operands = product != nullptr ? fmt::format("({})", product->operands) : "";
      parts.push_back(fmt::format("{}{}:{}", step.op.name(), operands, step.output()->dtype()));
    }
    return join(parts, " ");
  }

  Value* times(Value* x, double factor) {
    return unary(x, [=](const Expr& e) { return e * factor; });
  }
};

TEST_F(Fp16, NarrowsFactorsAndWhatLiesBetweenSteps) {
  Value* pooled = mean(mean(max_pool(silu(conv(input({2, 8, 5, 5}), 8, 3)), 3), 2), 3);
  output(matmul(reshape(pooled, {2, 8}), weights({8, 5})));
  EXPECT_EQ(narrowed(), "Conv(f16):f16 Pool:f16 Reduce:f16 Reduce:f16 Reshape:f16 MatMul(f16):f32");
  EXPECT_EQ(node(0).inputs[1]->dtype(), DType::f32);
}

TEST_F(Fp16, OnlyTheFirstSmallFilterOverAPictureKeepsItsFactorsExact) {
  output(conv(silu(conv(input({1, 3, 6, 6}), 4, 3)), 4, 3));
  EXPECT_EQ(narrowed(), "Conv(f32):f16 Conv(f16):f32");
  EXPECT_TRUE(ops::product_of(node(0).op)->may_pair_halves);
}

TEST_F(Fp16, OrdinaryActivationFunctionsDoNotWiden) {
  const std::vector<Unary> functions = {
      [](const Expr& e) { return select(e < 0.0, call(Fn::exp, e) - 1.0, e); },
      [](const Expr& e) { return e * call(Fn::tanh, call(Fn::log, call(Fn::exp, e) + 1.0)); },
      [](const Expr& e) { return e * call(Fn::tanh, e + call(Fn::power, e, 3.0) * 0.044); },
      [](const Expr& e) { return e / (call(Fn::exp, -e) + 1.0); },
      [](const Expr& e) { return min(max(e, std::numeric_limits<float>::lowest()), 6.0); },
      [](const Expr& e) { return e * min(max(e + 3.0, 0.0), 6.0) / 6.0; }};
  Value* x = input({1, 4, 3, 3});
  for (const Unary& function : functions) x = max_pool(unary(conv(x, 4), function), 3);
  output(conv(x, 4));
  const std::string types = narrowed();
  EXPECT_EQ(types.find("f32"), types.size() - 3) << types;
}

TEST_F(Fp16, WhatReachesAnOutputThroughViewsAndConcatsStaysWide) {
  Value* x = conv(input({1, 4, 2, 2}), 4);
  Value* first = reshape(conv(x, 3), {1, 3, 4});
  output(concat({first, reshape(conv(x, 5), {1, 5, 4})}, 1));
  EXPECT_EQ(narrowed(), "Conv(f16):f16 Conv(f16):f32 Reshape:f32 Conv(f16):f32 Reshape:f32 Concat:f32");
}

TEST_F(Fp16, AMaskOfTheLowestFloatStaysWideUntilTheSoftmax) {
  Value* q = input({4, 8});
  Value* mask = unary(input({4}), [](const Expr& e) {
    return (1.0 - (e > 0.0).cast_to(DType::f32)) * std::numeric_limits<float>::lowest();
  });
  output(matmul(softmax(binary(Fn::add, matmul(q, weights({8, 4})), mask), 1), weights({4, 8})));
  EXPECT_EQ(narrowed(), "MatMul(f16):f32 Reduce:f16 MatMul(f16):f32");
}

TEST_F(Fp16, AMaskThatComesAsDataStaysWideUntilTheSoftmax) {
  Value* q = input({4, 8});
  Value* mask = concat({input({4, 3}), times(input({4, 1}), 0.5)}, 1);
  for (int layer = 0; layer < 2; ++layer)
    q = matmul(softmax(binary(Fn::add, matmul(q, weights({8, 4}, 0.3)), mask), 1), weights({4, 8}));
  output(q);
  std::vector<Tensor> inputs = random_inputs();
  std::ranges::fill(inputs[1].values<float>().first(6), -1e9F);  // Two rows see nothing.
  std::ranges::fill(inputs[2].values<float>().first(2), -2e9F);
  EXPECT_THAT(narrowed(inputs),
              ::testing::EndsWith("MatMul(f16):f16 MatMul(f16):f32 Reduce:f16 MatMul(f16):f32"));
}

TEST_F(Fp16, AMaskThatFitsStillLeavesScoresTheirDigits) {
  Value* scores = matmul(input({4, 8}), weights({8, 4}, 0.3));
  Value* mask = unary(input({4, 1}), [](const Expr& e) { return (e > 0.0).cast_to(DType::f32) * -1000.0; });
  output(softmax(binary(Fn::add, scores, mask), 1));
  EXPECT_EQ(narrowed(), "MatMul(f16):f32 Reduce:f32");
}

TEST_F(Fp16, ScoresThatAreOnlyScaledAreNarrowed) {
  output(softmax(times(matmul(input({4, 8}), input({8, 4})), 0.25), 1));
  EXPECT_EQ(narrowed(), "MatMul(f16):f16 Reduce:f32");
}

TEST_F(Fp16, SquaresAndDeviationsStayWide) {
  Value* x = input({8, 8});
  Value* deviation =
      unary(mean(binary(Fn::multiply, x, x), 1), [](const Expr& e) { return call(Fn::sqrt, e + 1e-20); });
  Value* unit = binary(Fn::divide, x, deviation);
  output(matmul(unit, weights({8, 8})));
  output(softmax(deviation, 0));
  Tensor data = random_tensor(DType::f32, {8, 8}, 1, 1e6);
  std::ranges::fill(data.values<float>().first(8), 0.0F);
  EXPECT_THAT(narrowed({data}), ::testing::StartsWith("Reduce:f32 Map:f16 MatMul(f16):f32"));
}

TEST_F(Fp16, WeightsThatDoNotFitKeepTheirProductsWide) {
  Value* large = conv_with(input({1, 4, 3, 3}), weights({4, 4, 1, 1}, 1e7));
  output(conv(conv_with(conv(large, 4), weights({4, 4, 1, 1}, 1e-7)), 4));
  EXPECT_EQ(narrowed(), "Conv(f32):f32 Conv(f32):f32 Conv(f32):f16 Conv(f16):f32");
}

TEST_F(Fp16, AWideProductGetsAWideInput) {
  output(conv_with(conv(input({1, 4, 3, 3}), 4), weights({4, 4, 1, 1}, 1e-7)));
  EXPECT_EQ(narrowed(), "Conv(f16):f32 Conv(f32):f32");
}

TEST_F(Fp16, ScalesThatMultiplyOutOfRangeStayWide) {
  Value* large = times(max_pool(times(input({1, 4, 3, 3}), 1000), 3), 1000);
  output(times(max_pool(large, 3), 1e-6));
  EXPECT_EQ(narrowed(), "Map:f16 Pool:f32 Pool:f32");
}

TEST_F(Fp16, LongSumsStayWide) {
  Value* total = times(mean(unary(input({6, 5000}), [](const Expr& e) { return e + 20.0; }), 1), 5000);
  output(softmax(times(total, 1e-5), 0));
  output(softmax(times(total, 2e-5), 0));
  EXPECT_THAT(narrowed(), ::testing::StartsWith("Reduce:f32"));
}

TEST_F(Fp16, AnchorsAndCountersMakeCoordinates) {
  Value* x = input({1, 4, 1, 6});
  output(max_pool(binary(Fn::add, conv(x, 4), constant({6}, {0.5, 8.5, 16.5, 24.5, 32.5, 640.5})), 3));
  Value* y = conv(x, 4);
  output(max_pool(build().map(y->type,
                              [&](ops::Operands& in, const Indices& at) {
                                return in.load(y, at) + Expr(at[3] * 300).cast_to(DType::f32);
                              }),
                  3));
  EXPECT_EQ(narrowed(), "Conv(f16):f32 Pool:f32 Conv(f16):f32 Pool:f32");
}

TEST_F(Fp16, APositionToLoadFromStaysWide) {
  Value* table = input({100});
  Value* where = softmax(input({3, 4}), 1);
  Value* flipped = softmax(where, 0);
  output(softmax(flipped, 1));
  output(build().map(flipped->type, [&](ops::Operands& in, const Indices& at) {
    return in.load(table, std::vector{(in.load(flipped, at) * 100.0).cast_to(DType::i64)}) * 1e-3;
  }));
  EXPECT_THAT(narrowed(), ::testing::StartsWith("Reduce:f16 Reduce:f32"));
}

TEST_F(Fp16, TensorsThatAreComparedWithEachOtherStayWide) {
  Value* heat = unary(input({1, 2, 6, 6}), Fn::sigmoid);
  output(heat);
  Value* peaks = max_pool(heat, 3);
  output(softmax(peaks, 1));
  output(build().map({DType::boolean, heat->shape()}, [&](ops::Operands& in, const Indices& at) {
    return equal(in.load(heat, at), in.load(peaks, at));
  }));
  EXPECT_EQ(narrowed(), "Map:f32 Pool:f32 Reduce:f32 Map:bool");
}

TEST_F(Fp16, AMeanOverAnOpenSizeIsOrdinary) {
  output(matmul(mean(input({open_size("n", 70000), 4}), 0), weights({4, 4})));
  EXPECT_EQ(narrowed(), "Reduce:f16 MatMul(f16):f32");
}

TEST_F(Fp16, ASumOverAnOpenSizeStaysWideHoweverShortItUsuallyIs) {
  const Dim count = open_size("n", 8);
  Nest sum = {.shape = {8}, .window = {count}};
  sum.statistics = {
      {Reduction::sum, Expr::load(0, DType::f32, Indices{Dim::index(1, count), Dim::index(0, 8)})}};
  sum.body = Expr::result();
  output(mean(build().add(ops::Reduce{DType::f32, sum}, {input({count, 8})}), 0));
  EXPECT_EQ(narrowed(), "Reduce:f32 Reduce:f32");
}

TEST_F(Fp16, AGramMatrixStaysWide) {
  Value* x = input({8, 64});
  output(softmax(times(matmul(x, transpose(x, {1, 0})), 1e-3), 1));
  EXPECT_THAT(narrowed(), ::testing::EndsWith("MatMul(f16):f32 Reduce:f32"));
}

TEST_F(Fp16, ALongSumOfFeaturesByFeaturesStaysWideUnlessASoftmaxWeighsThem) {
  Value* keys = matmul(weights({8, 6}), input({6, 2048}));
  Value* values = matmul(input({2048, 6}), weights({6, 8}));
  output(mean(matmul(keys, values), 1));
  output(mean(matmul(softmax(keys, 1), values), 1));
  EXPECT_THAT(narrowed(), ::testing::AllOf(::testing::HasSubstr("MatMul(f16):f32 Reduce:f32"),
                                           ::testing::HasSubstr("MatMul(f16):f16 Reduce:f32")));
}

TEST_F(Fp16, PhasesKeepTheirDigits) {
  Value* phases = matmul(input({6, 1}), weights({1, 8}));
  output(unary(concat({phases, phases}, 1), Fn::sin));
  EXPECT_THAT(narrowed({random_tensor(DType::f32, {6, 1}, 1, 5000)}),
              ::testing::Not(::testing::HasSubstr("f16")));
}

TEST_F(Fp16, WhatALogarithmReadsStaysWide) {
  Value* shares = softmax(input({4, 8}), 1);
  output(matmul(shares, weights({8, 8})));
  output(unary(shares, Fn::log));
  EXPECT_THAT(narrowed({random_tensor(DType::f32, {4, 8}, 1, 15)}), ::testing::StartsWith("Reduce:f32"));
}

TEST_F(Fp16, SoDoesWhatIsFlooredInvertedOrRooted) {
  const std::vector<Unary> functions = {
      [](const Expr& e) { return call(Fn::floor, e * 1e4); },
      [](const Expr& e) { return (e * 1e4).cast_to(DType::i64).cast_to(DType::f32); },
      [](const Expr& e) { return call(Fn::remainder, e, 1e-3); },
      [](const Expr& e) { return call(Fn::power, e, 0.1); }, [](const Expr& e) { return 1.0 / e; }};
  for (const Unary& function : functions) {
    Value* shares = softmax(input({4, 8}), 1);
    output(mean(shares, 0));
    output(unary(shares, function));
  }
  EXPECT_THAT(narrowed(), ::testing::Not(::testing::HasSubstr("f16")));
}

TEST_F(Fp16, ANormalisationEndsWhatWasWide) {
  Value* x = times(input({4, 8}), 1e6);
  Value* rstd =
      unary(mean(binary(Fn::multiply, x, x), 1), [](const Expr& e) { return 1.0 / call(Fn::sqrt, e); });
  output(matmul(binary(Fn::multiply, matmul(x, weights({8, 8})), rstd), weights({8, 8})));
  EXPECT_THAT(narrowed(), ::testing::EndsWith("MatMul(f32):f16 MatMul(f16):f32"));
}

TEST_F(Fp16, ScoresStayWideOnTheirWayToASort) {
  Value* scores = max_pool(input({1, 4, 6, 6}), 3);
  Value* best = build().add(ops::Sort{3}, {reshape(times(scores, 3), {4, 36, 1})});
  output(best);
  output(softmax(scores, 1));
  EXPECT_THAT(narrowed(), ::testing::AllOf(::testing::HasSubstr("Sort:i64"),
                                           ::testing::Not(::testing::HasSubstr("f16"))));
}

TEST_F(Fp16, ScoresStayWideOnTheirWayToAThreshold) {
  Value* scores = reshape(softmax(matmul(input({6, 8}), weights({8, 5})), 1), {30});
  Value* passed = build().map({DType::boolean, {30}}, [&](ops::Operands& in, const Indices& at) {
    return in.load(scores, at) > 0.5;
  });
  output(build().add(ops::Find{}, {passed}));
  output(mean(scores, 0));
  EXPECT_THAT(narrowed(), ::testing::StartsWith("MatMul(f16):f32 Reduce:f32"));
}

TEST_F(Fp16, RegionsStayWideButNotWhatIsPooledFromThem) {
  Value* features = max_pool(input({1, 4, 6, 6}), 3);
  Value* regions = times(matmul(input({2, 8}), weights({8, 4})), 0.5);
  Value* pictures = build().cast(constant({2}, {0, 0}), DType::i64);
  output(softmax(build().add(ops::RoiAlign{{2, 2}, 2}, {features, regions, pictures}), 1));
  EXPECT_EQ(narrowed(), "Pool:f16 MatMul(f16):f32 RoiAlign:f16 Reduce:f32");
}

TEST_F(Fp16, LeavesOtherTypesAlone) {
  Value* x = input({3, 4}, DType::f64);
  output(matmul(matmul(x, input({4, 4}, DType::f64)), input({4, 5}, DType::f64)));
  EXPECT_EQ(narrowed(), "MatMul(f64):f64 MatMul(f64):f64");
}

}  // namespace
}  // namespace camshaft::testing
