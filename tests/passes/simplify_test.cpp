#include <limits>

#include "fixture.h"
#include "ops/conv.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/views.h"

namespace camshaft::testing {
namespace {

using ::testing::ElementsAre;
using Simplify = PassTest;
using FoldAffine = PassTest;
using FoldPadding = PassTest;
using SummedConvs = PassTest;
using DeferScale = PassTest;
using ThinProduct = PassTest;

TEST_F(Simplify, MergesEqualNodes) {
  Value* x = input({1, 4, 5, 5});
  Value* w = weights({4, 4, 3, 3});
  output(max_pool(conv_with(x, w), 3));
  output(max_pool(conv_with(x, w), 3));
  EXPECT_EQ(optimized(), "Conv Pool");
  EXPECT_EQ(node(0).origins.size(), 2);
}

TEST_F(Simplify, KeepsNodesThatDifferInAnAttributeOrAnInput) {
  Value* x = input({1, 4, 5, 5});
  output(max_pool(x, 3));
  output(max_pool(x, 5));
  output(max_pool(input({1, 4, 5, 5}), 3));
  EXPECT_EQ(optimized(), "Pool Pool Pool");
}

TEST_F(Simplify, DropsAMapThatOnlyCopies) {
  output(unary(input({open_size("n", 3), 4}), [](const Expr& e) { return e * 1.0; }));
  EXPECT_EQ(optimized(), "");
}

TEST_F(Simplify, KeepsACopyThatRoundsOrShifts) {
  Value* x = input({4, 4});
  output(unary(x, [](const Expr& e) { return e.cast_to(DType::f16); }));
  output(pad(x, 1, 1, -1));
  EXPECT_EQ(optimized(), "Map Map");
}

TEST_F(Simplify, ComposesViews) {
  const Dim n = open_size("n", 2);
  Value* x = input({n, 6, 10});
  output(reshape(reshape(x, {n * 60}), {n * 3, 20}));
  output(transpose(transpose(x, {1, 2, 0}), {0, 2, 1}));
  Value* reversed = build().add(ops::Slice{{n, 6, 5}, {0, 0, 9}, {1, 1, -2}}, {x});
  output(build().add(ops::Slice{{n, 2, 2}, {0, 1, 1}, {1, 3, 2}}, {reversed}));
  EXPECT_EQ(optimized(), "Reshape Transpose Slice");
}

TEST_F(Simplify, CancelsViewsThatUndoEachOther) {
  output(transpose(transpose(reshape(reshape(input({2, 3, 4}), {24}), {2, 3, 4}), {1, 2, 0}), {2, 0, 1}));
  EXPECT_EQ(optimized(), "");
}

TEST_F(Simplify, ASliceWithinOnePartOfAConcatReadsThatPart) {
  Value* x = input({1, 4, 3, 3});
  output(slice(concat({conv(x, 4), max_pool(x, 3)}, 1), 1, 5, 2));
  EXPECT_EQ(optimized(), "Pool Slice");
}

TEST_F(Simplify, ASliceAcrossTwoPartsKeepsTheConcat) {
  Value* x = input({1, 4, 3, 3});
  output(slice(concat({conv(x, 4), max_pool(x, 3)}, 1), 1, 3, 2));
  EXPECT_THAT(optimized(), ::testing::EndsWith("Concat Slice"));
}

TEST_F(Simplify, AConcatOfNeighbouringSlicesReadsTheirTensor) {
  Value* whole = conv(input({open_size("n", 2), 4, 3, 3}), 8);
  Value* first = slice(whole, 1, 0, 4);
  Value* second = slice(whole, 1, 4, 4);
  output(concat({first, second, conv(second, 4)}, 1));
  EXPECT_EQ(optimized(), "Conv Slice Conv Concat");
  EXPECT_THAT(node(3).inputs, ElementsAre(node(0).output(), node(2).output()));
}

TEST_F(Simplify, SlicesThatAreSwappedOrApartStayApart) {
  Value* whole = conv(input({1, 4, 3, 3}), 8);
  Value* joined =
      concat({slice(whole, 1, 4, 2), slice(whole, 1, 0, 2), slice(whole, 1, 3, 2), conv(whole, 4)}, 1);
  output(joined);
  optimized();
  EXPECT_EQ(graph.outputs()[0]->producer->inputs.size(), 4);
}

TEST_F(Simplify, FlattensConcatsOnOneAxisAndDropsEmptyParts) {
  Value* x = input({1, 4, 3, 3});
  output(concat({concat({conv(x, 4), conv(x, 3)}, 1), slice(x, 1, 0, 0), conv(x, 5)}, 1));
  EXPECT_EQ(optimized(), "Conv Conv Conv Concat");
}

TEST_F(Simplify, KeepsAnInnerConcatOnAnotherAxis) {
  Value* x = input({1, 4, 3, 3});
  output(concat({concat({conv(x, 4), conv(x, 4)}, 1), conv(x, 8)}, 2));
  EXPECT_THAT(optimized(), ::testing::ContainsRegex("Concat.*Concat"));
}

TEST_F(Simplify, FoldsWhatBecomesConstant) {
  Value* joined = concat({weights({2, 3}), input({open_size("n", 2), 3})}, 0);
  output(softmax(slice(joined, 0, 0, 2), 1));
  EXPECT_EQ(optimized(), "");
  EXPECT_TRUE(graph.outputs()[0]->constant);
}

TEST_F(Simplify, DoesNotFoldWhatDependsOnAnOpenSize) {
  const Dim n = graph.add_symbol("n", {1, 8}, 3);
  input({n});
  output(slice(weights({8, 2}), 0, 0, n));
  EXPECT_EQ(optimized(), "Slice");
}

TEST_F(FoldAffine, TakesEveryPerChannelOperationIntoAConv) {
  Value* y = conv(input({open_size("n", 2), 3, 5, 5}), 4, 3);
  y = binary(Fn::multiply, y, weights({4, 1, 1}));
  y = binary(Fn::add, y, weights({1, 4, 1, 1}));
  y = binary(Fn::divide, y, constant({4, 1, 1}, {2, -3, 4, 5}));
  output(unary(y, [](const Expr& e) { return 0.5 - -e; }));
  EXPECT_EQ(optimized(), "Conv");
  EXPECT_FALSE(op<ops::Conv>(0).product.has_epilogue());
  EXPECT_THAT(node(0).origins, ElementsAre("n0", "n1", "n2", "n3", "n4"));
}

TEST_F(FoldAffine, ScalesAMatrixByColumnThroughAReshape) {
  Value* y = reshape(matmul(input({6, 5}), weights({5, 4})), {2, 3, 4});
  output(binary(Fn::add, binary(Fn::multiply, y, weights({4})), weights({4})));
  EXPECT_EQ(optimized(), "MatMul Reshape");
  EXPECT_TRUE(op<ops::MatMul>(0).product.has_bias);
  EXPECT_FALSE(op<ops::MatMul>(0).product.has_epilogue());
}

TEST_F(FoldAffine, LeavesToTheEpilogueAScaleThatWouldMakeWeightsTooFaintForFp16) {
  Value* x = input({6, 8});
  Value* branch = binary(Fn::multiply, matmul(x, weights({8, 8})), weights({8}, 1e-6));
  output(binary(Fn::add, branch, x));
  EXPECT_EQ(optimized(Precision::fp16), "MatMul");
  EXPECT_EQ(op<ops::MatMul>(0).product.operands, DType::f16);
}

TEST_F(FoldAffine, LeavesSharedWeightsAlone) {
  Value* w = weights({4, 4, 1, 1});
  output(conv_with(binary(Fn::multiply, conv_with(input({1, 4, 3, 3}), w), weights({4, 1, 1})), w));
  EXPECT_EQ(optimized(), "Conv Conv");
  EXPECT_EQ(node(0).inputs[1], node(1).inputs[1]);
}

TEST_F(FoldAffine, LeavesAResultThatIsReadElsewhere) {
  Value* y = conv(input({1, 4, 3, 3}), 4);
  output(y);
  output(binary(Fn::multiply, y, weights({4, 1, 1})));
  EXPECT_EQ(optimized(), "Conv Map");
}

TEST_F(FoldAffine, LeavesToTheEpilogueWhatIsNotFiniteNotPerChannelOrNotAffine) {
  Value* x = input({1, 4, 4, 4});
  output(binary(Fn::multiply, conv(x, 4),
                constant({4, 1, 1}, {1, std::numeric_limits<double>::infinity(), 2, 3})));
  output(binary(Fn::multiply, conv(x, 4), weights({4})));
  output(unary(conv(x, 4), [](const Expr& e) { return 2.0 / (e + 9.0); }));
  output(binary(Fn::multiply, relu(conv(x, 4)), weights({4, 1, 1})));
  EXPECT_EQ(optimized(), "Conv Conv Conv Conv");
  for (int k = 0; k < 4; ++k) EXPECT_TRUE(op<ops::Conv>(k).product.has_epilogue()) << k;
}

TEST_F(FoldPadding, ZerosBecomeTheConvsPadding) {
  output(conv(pad(pad(input({1, 3, open_size("h", 6), 5}), 2, 0, 1), 3, 2, 1), 4, 3, 2));
  EXPECT_EQ(optimized(), "Conv");
  EXPECT_EQ(op<ops::Conv>(0).window[1].pad_before, 3);
}

TEST_F(FoldPadding, ReachesThroughTheTransposeOfAChannelsLastModel) {
  output(conv(transpose(pad(input({1, 5, 6, 3}), 1, 1, 2), {0, 3, 1, 2}), 4, 3));
  EXPECT_EQ(optimized(), "Transpose Conv");
  EXPECT_EQ(op<ops::Conv>(1).window[0].pad_after, 3);
}

TEST_F(FoldPadding, LeavesCropsChannelPaddingAndPools) {
  Value* x = input({1, 3, 6, 6});
  output(conv(pad(x, 2, -1, 1), 4, 3));
  output(conv(pad(x, 1, 1, 0), 4, 3));
  output(max_pool(pad(x, 3, 1, 1), 3));
  EXPECT_EQ(optimized(), "Map Conv Map Conv Map Pool");
}

TEST_F(SummedConvs, BecomeOneOverBothInputs) {
  Value* x = max_pool(input({open_size("n", 2), 8, 3, 3}), 3);
  Value* branch = conv(relu(conv(x, 16, 3)), 5);
  output(relu(binary(Fn::add, branch, conv(x, 5))));
  EXPECT_EQ(optimized(), "Pool Conv Concat Conv");
}

TEST_F(SummedConvs, StayApartWhereWindowsDifferOrJoiningWouldCopy) {
  Value* given = input({1, 8, 3, 3});
  Value* a = max_pool(given, 3);
  Value* b = max_pool(given, 5);
  output(binary(Fn::add, conv(a, 5), conv(b, 5, 3)));
  output(binary(Fn::add, conv(a, 5), conv(given, 5)));
  output(binary(Fn::add, conv(a, 5), conv(a, 5)));
  output(binary(Fn::subtract, conv(a, 5), conv(b, 5)));
  EXPECT_THAT(optimized(), ::testing::Not(::testing::HasSubstr("Concat")));
}

TEST_F(DeferScale, MovesTheScalesOfAttentionBehindTheProduct) {
  Value* q = unary(input({3, 4}), [](const Expr& e) { return 0.35 * e; });
  output(matmul(q, unary(input({4, 5}), [](const Expr& e) { return e / 3.0; })));
  EXPECT_EQ(optimized(), "MatMul");
}

TEST_F(DeferScale, LeavesStrongScalesAndReciprocals) {
  Value* q = unary(input({3, 4}), [](const Expr& e) { return e * 1e-5; });
  output(matmul(q, unary(input({4, 5}), [](const Expr& e) { return 3.0 / e; })));
  EXPECT_EQ(optimized(), "Map Map MatMul");
}

TEST_F(ThinProduct, BecomesAReduce) {
  output(conv(input({2, 16, 4, 5}), 1));
  output(matmul(input({3, 7}), weights({7, 2})));
  EXPECT_EQ(optimized(), "Reduce Reduce");
}

TEST_F(ThinProduct, StaysWhereWindowsOverlapOrThereAreMoreColumns) {
  output(conv(input({2, 16, 4, 5}), 1, 3));
  output(matmul(input({3, 7}), weights({7, 3})));
  EXPECT_EQ(optimized(), "Conv MatMul");
}

}  // namespace
}  // namespace camshaft::testing
