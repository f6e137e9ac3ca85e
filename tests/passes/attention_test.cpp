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

TEST_F(AttentionFusion, DropsAMaskThatIsTheSameThroughout) {
  output(weigh(softmax(binary(Fn::add, scores(), constant({5}, {2, 2, 2, 2, 2})), 3)));
  output(weigh(softmax(binary(Fn::max, scores(), constant({5}, {0, 0, 0, 0, 1})), 3)));
  EXPECT_EQ(fused(), "Transpose Attention Transpose Attention");
  EXPECT_EQ(node(1).inputs.size(), 3);
  EXPECT_EQ(node(3).inputs.size(), 4);
}

class GroupedHeads : public AttentionFusion {
 protected:
  /// Six heads of `[tokens, 8]`, of which head h is part `part(h)` of a token's row.
  Value* heads(const std::function<Dim(const Dim&)>& part, const Unary& change = std::identity()) {
    Value* rows = matmul(input({2, tokens_, 4}), weights({4, 32}));
    return build().map({DType::f32, {2, 6, tokens_, 8}}, [&](ops::Operands& in, const Indices& at) {
      return change(in.load(rows, Indices{at[0], at[2], part(at[1]) * 8 + at[3]}));
    });
  }

  /// The shape of the keys that the attention comes to read.
  Shape attend(Value* keys, Value* values) {
    Value* products = matmul(input({2, 6, tokens_, 8}), transpose(keys, {0, 1, 3, 2}));
    Value* shares = softmax(binary(Fn::add, products, input({6, tokens_, tokens_})), 3);
    output(binary(Fn::multiply, matmul(shares, values), input({6, 1, 8})));
    steps_ = fused();
    return std::ranges::find(graph.nodes(), "Attention", [](const Node& node) { return node.op.name(); })
        ->inputs[1]
        ->shape();
  }

  std::string steps_;
};

TEST_F(GroupedHeads, AreReadWhereTheyLie) {
  Value* keys = heads([](const Dim& head) { return head / 3 + 1; });
  EXPECT_EQ(attend(keys, heads([](const Dim& head) { return head / 3; })), (Shape{2, 2, 1, 8, tokens_}));
  EXPECT_THAT(steps_, ::testing::Not(::testing::HasSubstr("Map")));
}

TEST_F(GroupedHeads, AreComputedOnceForEachGroup) {
  Value* keys =
      heads([](const Dim& head) { return 3 - head / 2; }, [](const Expr& x) { return call(Fn::tanh, x); });
  EXPECT_EQ(attend(keys, heads([](const Dim& /*head*/) { return 1; })), (Shape{2, 3, 1, 8, tokens_}));
}

TEST_F(GroupedHeads, MustBeGroupedAlikeForKeysAndValues) {
  Value* keys = heads([](const Dim& head) { return head / 3; });
  EXPECT_EQ(attend(keys, heads([](const Dim& head) { return head % 3; })), (Shape{2, 6, 8, tokens_}));
}

TEST_F(AttentionFusion, LeavesWideHeads) {
  output(weigh(softmax(scores(ops::Attention::widest + 8), 3)));
  EXPECT_EQ(fused(), "Transpose MatMul Reduce MatMul");
}

}  // namespace
}  // namespace camshaft::testing
