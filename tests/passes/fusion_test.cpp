#include "fixture.h"
#include "ops/conv.h"
#include "ops/map.h"
#include "ops/reduce.h"

namespace camshaft::testing {
namespace {

using ::testing::Contains;
using Epilogue = PassTest;
using Inline = PassTest;
using Hoist = PassTest;
using GatherConcat = PassTest;
using MergeRows = PassTest;

TEST_F(Epilogue, TakesSiluAndAResidual) {
  Value* x = input({open_size("n", 2), 4, 3, 3});
  output(binary(Fn::add, x, silu(conv(x, 4, 3))));
  EXPECT_EQ(optimized(), "Conv");
  EXPECT_EQ(node(0).inputs.size(), 4) << "the residual has a slot of its own";
  EXPECT_EQ(node(0).origins.size(), 4);
}

TEST_F(Epilogue, TakesGeluAsExportersSpellIt) {
  Value* h = matmul(input({3, 5}), weights({5, 6}));
  Value* gate = unary(unary(h, [](const Expr& e) { return e / 1.4142; }), Fn::erf);
  Value* gated = binary(Fn::multiply, h, unary(gate, [](const Expr& e) { return e + 1.0; }));
  output(unary(gated, [](const Expr& e) { return e * 0.5; }));
  EXPECT_EQ(optimized(), "MatMul");
}

TEST_F(Epilogue, GoesToPoolsAndReduces) {
  Value* x = input({1, 4, 3, 3});
  output(relu(max_pool(x, 3)));
  output(unary(softmax(x, 1), Fn::log));
  EXPECT_EQ(optimized(), "Pool Reduce");
}

TEST_F(Epilogue, TheEndOfTheLongerBranchMovesDownToTakeTheAdd) {
  Value* x = input({1, 4, 4, 4});
  Value* branch = conv(relu(conv(x, 4, 3, 2)), 8);
  Value* shortcut = conv(x, 8, 1, 2);
  output(relu(binary(Fn::add, shortcut, branch)));
  EXPECT_EQ(optimized(), "Conv Conv Conv");
  EXPECT_EQ(node(2).inputs[0], node(0).output());
  EXPECT_THAT(node(2).inputs, Contains(node(1).output()));
}

TEST_F(Epilogue, MayChangeTheType) {
  Value* y = conv(input({1, 4, 3, 3}), 4);
  output(build().cast(unary(y, [](const Expr& e) { return e * e * 300.0; }), DType::u8));
  EXPECT_EQ(optimized(), "Conv");
}

TEST_F(Epilogue, LeavesAResultWithASecondReader) {
  Value* y = conv(input({1, 4, 3, 3}), 4);
  output(relu(y));
  output(conv(y, 4));
  EXPECT_EQ(optimized(), "Conv Map Conv");
}

TEST_F(Epilogue, LeavesAMapThatReadsOtherPositions) {
  Value* y = conv(input({1, 4, 3, 3}), 4);
  output(binary(Fn::add, y, pad(y, 3, 1, -1)));
  EXPECT_EQ(optimized(), "Conv Map");
}

TEST_F(Inline, JoinsADiamondThroughViews) {
  const Dim n = open_size("n", 2);
  Value* t = reshape(transpose(unary(input({n, 3, 4}), Fn::tanh), {0, 2, 1}), {n, 12});
  output(binary(Fn::multiply, unary(t, Fn::exp), unary(t, Fn::sin)));
  EXPECT_EQ(optimized(), "Map");
}

TEST_F(Inline, KeepsZerosOutsideTheTensor) {
  output(pad(unary(input({open_size("n", 3), 4}), Fn::exp), 0, 2, 1));
  EXPECT_EQ(optimized(), "Map");
}

TEST_F(Inline, KeepsZerosOutsideASlice) {
  output(pad(slice(input({8}), 0, 2, 4), 0, 1, 1));
  EXPECT_EQ(optimized(), "Map");
}

TEST_F(Inline, KeepsTheWrappingOfNarrowIntegers) {
  Value* wrapped = unary(input({16}, DType::u8), [](const Expr& e) { return e * 100.0; });
  output(unary(wrapped, [](const Expr& e) { return e / 3.0; }));
  EXPECT_EQ(optimized(), "Map");
}

TEST_F(Inline, DoesNotRepeatCostlyWorkAlongABroadcast) {
  output(binary(Fn::multiply, input({256, 64}), unary(input({64}), Fn::erf)));
  EXPECT_EQ(optimized(), "Map Map");
}

TEST_F(Inline, DoesNotRepeatWorkThatIsStoredAnyway) {
  Value* t = unary(input({1, 4, 3, 3}), Fn::exp);
  output(conv(t, 4));
  output(relu(t));
  optimized();
  EXPECT_EQ(graph.outputs()[1]->producer->inputs[0], node(0).output());
}

TEST_F(Inline, LeavesLoadsWhosePositionDependsOnData) {
  Value* table = unary(input({6}), Fn::exp);
  Value* picks = input({20}, DType::i64);
  output(build().map({DType::f32, {20}}, [&](ops::Operands& in, const Indices& at) {
    return in.load(table, std::vector{in.load(picks, at)});
  }));
  EXPECT_EQ(optimized(), "Map Map");
}

TEST_F(Inline, StopsBeforeAKernelGrowsTooLarge) {
  Value* chain = input({4});
  for (int k = 0; k < 400; ++k) chain = unary(chain, Fn::sin);
  for (int k = 0; k < 40; ++k) chain = binary(Fn::add, chain, input({4}));
  output(chain);
  optimized();
  EXPECT_LE(graph.nodes().size(), 8);
  for (const Node& map : graph.nodes()) {
    EXPECT_LE(post_order(map.nest().body).size(), 170);
    EXPECT_LE(map.inputs.size(), 12);
  }
}

TEST_F(Inline, LeavesAnEpilogueReadingASliceInPlace) {
  Value* half = slice(conv(input({1, 4, 3, 3}), 8), 1, 4, 4);
  output(binary(Fn::add, half, silu(conv(half, 4, 3))));
  EXPECT_EQ(optimized(), "Conv Slice Conv");
  EXPECT_EQ(node(2).inputs.back(), node(1).output());
}

TEST_F(Hoist, CrossesTheTransposesOfAChannelsLastModel) {
  const auto layer = [&](Value* x) { return transpose(conv(transpose(x, {0, 3, 1, 2}), 4), {0, 2, 3, 1}); };
  Value* x = input({open_size("n", 2), 3, 5, 4});
  output(layer(binary(Fn::add, relu(binary(Fn::multiply, layer(x), weights({4}))), x)));
  EXPECT_EQ(optimized(), "Transpose Conv Conv Transpose");
}

TEST_F(Hoist, SplitsAMapOverTheHeadsOfADetector) {
  const Dim n = open_size("n", 2);
  Value* fine = reshape(conv(input({n, 4, 4, 4}), 5), {n, 5, 16});
  Value* coarse = reshape(conv(input({n, 4, 2, 2}), 5), {n, 5, 4});
  output(binary(Fn::multiply, unary(concat({fine, coarse}, 2), Fn::sigmoid), weights({20})));
  EXPECT_EQ(optimized(), "Conv Reshape Conv Reshape Concat");
}

TEST_F(Hoist, CrossesASliceThatOnlySpellsASizeAnotherWay) {
  const Dim a = open_size("a", 3);
  const Dim b = open_size("b", 3);
  graph.assume(a - b, "b exceeds a");
  graph.assume(b - a, "a exceeds b");
  output(binary(Fn::add, slice(conv(input({b, 4, 3}), 4), 0, 0, a), input({a, 4, 3})));
  EXPECT_EQ(optimized(), "Conv Slice");
}

TEST_F(Hoist, DoesNotSplitWhereThatAddsSteps) {
  Value* x = input({1, 4, 3, 3});
  Value* a = conv(x, 4);
  Value* b = conv(a, 4);
  output(relu(concat({a, b, conv(b, 4)}, 1)));
  EXPECT_EQ(optimized(), "Conv Conv Conv Concat Map");
}

TEST_F(GatherConcat, DecodesBoxesInOneStep) {
  Value* sides = input({open_size("n", 2), 4, 9});
  Value* low = binary(Fn::subtract, slice(sides, 1, 0, 2), weights({2, 9}));
  Value* high = binary(Fn::add, slice(sides, 1, 2, 2), weights({2, 9}));
  Value* centre = unary(binary(Fn::add, low, high), [](const Expr& e) { return e / 2.0; });
  output(binary(Fn::multiply, concat({centre, binary(Fn::subtract, high, low)}, 1), weights({9})));
  EXPECT_EQ(optimized(), "Map");
}

TEST_F(GatherConcat, StacksSmallResultsInOneStep) {
  Value* a = input({6});
  Value* b = input({6});
  output(concat({reshape(binary(Fn::add, a, b), {6, 1}), reshape(binary(Fn::subtract, a, b), {6, 1})}, 1));
  EXPECT_EQ(optimized(), "Map");
}

TEST_F(GatherConcat, RollsALargeTensorInOneStep) {
  Value* x = input({1, 520, 512});
  output(concat({slice(x, 1, 3, 517), slice(x, 1, 0, 3)}, 1));
  EXPECT_EQ(optimized(), "Map");
}

TEST_F(GatherConcat, LeavesPartsThatStepsWriteInPlace) {
  Value* x = input({1, 4, 3, 3});
  output(conv(concat({relu(x), conv(x, 4)}, 1), 4));
  EXPECT_THAT(optimized(), ::testing::EndsWith("Concat Conv"));
}

TEST_F(MergeRows, JoinsASpelledOutNormalisation) {
  Value* x = input({open_size("n", 2), 3, 8});
  Value* centred = binary(Fn::subtract, x, mean(x, 2));
  Value* variance = mean(binary(Fn::multiply, centred, centred), 2);
  Value* deviation = unary(variance, [](const Expr& e) { return call(Fn::sqrt, e + 1e-5); });
  output(binary(Fn::multiply, binary(Fn::divide, centred, deviation), weights({8})));
  EXPECT_EQ(optimized(), "Reduce");
  EXPECT_EQ(op<ops::Reduce>(0).loops.statistics.size(), 2);
}

TEST_F(MergeRows, JoinsASoftmaxAndItsExpectation) {
  const Dim n = open_size("n", 2);
  output(conv(softmax(transpose(reshape(input({n, 64, 7}), {n, 4, 16, 7}), {0, 2, 1, 3}), 1), 1));
  EXPECT_EQ(optimized(), "Reduce");
  EXPECT_EQ(op<ops::Reduce>(0).loops.statistics.size(), 3);
}

TEST_F(MergeRows, StopsBeforeAChainMakesTooManySweeps) {
  Value* x = input({2, 5});
  for (int link = 0; link < 5; ++link) x = softmax(x, 1);
  output(x);
  EXPECT_EQ(optimized(), "Reduce Reduce");
}

TEST_F(MergeRows, LeavesReductionsAlongDifferentAxes) {
  output(mean(softmax(input({5, 5}), 0), 1));
  EXPECT_EQ(optimized(), "Reduce Reduce");
}

TEST_F(MergeRows, LeavesAReaderOfSeveralRows) {
  Value* rows = softmax(input({5, 5}), 1);
  output(softmax(binary(Fn::add, rows, transpose(rows, {1, 0})), 1));
  EXPECT_EQ(optimized(), "Reduce Reduce");
}

}  // namespace
}  // namespace camshaft::testing
