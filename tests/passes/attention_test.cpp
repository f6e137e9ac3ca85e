#include "ops/attention.h"

#include "passes/fixture.h"

namespace camshaft::testing {
namespace {

class AttentionFusion : public PassTest {
 protected:
  Value* scores(int64_t width = 8) {
    Value* products = matmul(input({2, 3, tokens_, width}), transpose(input({2, 3, 5, width}), {0, 1, 3, 2}));
    return unary(products, [](const Expr& e) { return e * 0.125; });
  }
  Value* weigh(Value* shares) { return matmul(shares, input({2, 3, 5, 8})); }
  std::string fused() { return optimized(Precision::fp16); }

  Dim tokens_ = input({open_size("tokens", 5)})->shape()[0];
};

TEST_F(AttentionFusion, TakesAMaskAndAnEpilogue) {
  output(relu(weigh(softmax(binary(Fn::add, scores(), input({2, 1, 1, 5})), 3))));
  EXPECT_EQ(fused(), "Transpose Attention");
}

TEST_F(AttentionFusion, FollowsHeadsThatAreMergedWithTheBatchAndSplitAgain) {
  Value* products = reshape(matmul(input({6, tokens_, 8}), input({6, 8, 5})), {2, 3, tokens_, 5});
  Value* shares = softmax(binary(Fn::add, products, input({2, 1, 1, 5})), 3);
  output(matmul(reshape(shares, {6, tokens_, 5}), input({6, 5, 8})));
  EXPECT_EQ(fused(), "Attention");
}

TEST_F(AttentionFusion, DividesTheBatchOfQueriesAndKeysAsThatOfTheValues) {
  Value* products = reshape(matmul(input({6, tokens_, 8}), input({6, 8, 5})), {2, 3, tokens_, 5});
  output(weigh(softmax(products, 3)));
  EXPECT_EQ(fused(), "Reshape Reshape Attention");
}

TEST_F(AttentionFusion, KeepsTheZeroesOfASafeSoftmax) {
  Value* hidden = unary(input({tokens_, 1}), [](const Expr& e) { return call(Fn::log, max(e, 0)); });
  output(weigh(unary(softmax(binary(Fn::add, scores(), hidden), 3),
                     [](const Expr& e) { return select(!equal(e, e), Expr::literal(0.0F), e); })));
  EXPECT_THAT(fused(), ::testing::EndsWith("Attention"));
  EXPECT_EQ(graph.nodes().back().op.as<ops::Attention>()->zeroes, ops::Attention::Zeroes::undefined);
}

TEST_F(AttentionFusion, LeavesWeightsThatAreReadElsewhere) {
  Value* shares = softmax(scores(), 3);
  output(weigh(shares));
  output(shares);
  EXPECT_EQ(fused(), "Transpose MatMul Reduce MatMul");
}

TEST_F(AttentionFusion, LeavesASoftmaxOverTheQueries) {
  output(weigh(softmax(scores(), 2)));
  EXPECT_EQ(fused(), "Transpose MatMul Reduce MatMul");
}

TEST_F(AttentionFusion, LeavesScoresThatAreTransposed) {
  Value* products = matmul(input({2, 3, 5, 8}), input({2, 3, 8, 5}));
  output(weigh(softmax(transpose(products, {0, 1, 3, 2}), 3)));
  EXPECT_THAT(fused(), ::testing::Not(::testing::HasSubstr("Attention")));
}

TEST_F(AttentionFusion, TakesFp32OnlyForTheCpu) {
  output(weigh(softmax(binary(Fn::add, scores(), input({2, 1, 1, 5})), 3)));
  EXPECT_EQ(optimized(), "Transpose MatMul Reduce MatMul");

  const std::vector<Tensor> inputs = random_inputs();
  const std::vector<Tensor> expected = evaluate(graph, inputs);
  passes::optimize(graph, passes::Scheme{.has_fp16 = false}, Reporter());
  EXPECT_EQ(op<ops::Attention>(1).operands, DType::f32);
  EXPECT_TRUE(near(evaluate(graph, inputs)[0], expected[0], 1e-5));
}

TEST_F(AttentionFusion, LeavesWideHeads) {
  output(weigh(softmax(scores(ops::Attention::widest + 8), 3)));
  EXPECT_EQ(fused(), "Transpose MatMul Reduce MatMul");
}

}  // namespace
}  // namespace camshaft::testing
