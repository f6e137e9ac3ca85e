#include "passes/fixture.h"
#include "passes/products.h"

namespace camshaft::testing {
namespace {

class SiblingProducts : public PassTest {
 protected:
  Value* project(int64_t columns = 16) { return matmul(x_, weights({8, columns})); }
  Value* shifted(Value* x) { return binary(Fn::add, x, weights({x->shape().back().value()})); }
  Value* heads(Value* x, std::vector<int> order) {
    return transpose(reshape(x, {batch_, tokens_, 2, 8}), std::move(order));
  }
  /// Reads each with a step of its own, which takes any strides.
  void read(std::initializer_list<Value*> results) {
    for (Value* result : results) output(mean(result, 2));
  }
  void attend(Value* q, Value* k, Value* v) {
    Value* scores = matmul(heads(q, {0, 2, 1, 3}), heads(k, {0, 2, 3, 1}));
    output(matmul(softmax(scores, 3), heads(v, {0, 2, 1, 3})));
  }

  /// The columns of each product with weights. Merging must not change a bit of any output.
  std::string columns() {
    Graph apart = graph.clone();
    passes::Scheme without = scheme_;
    without.most_merged_bytes = 0;
    passes::optimize(apart, without, Reporter());
    passes::optimize(graph, scheme_, Reporter());
    const std::vector<Tensor> inputs = random_inputs();
    const std::vector<Tensor> expected = evaluate(apart, inputs);
    for (size_t port = 0; const Tensor& got : evaluate(graph, inputs))
      EXPECT_TRUE(near(got, expected[port++], 0)) << graph.str();

    Shape found;
    for (const Node& each : graph.nodes()) {
      if (ops::product_of(each.op) != nullptr && each.inputs[1]->constant)
        found.emplace_back(passes::columns_of(each));
    }
    return join(found, " ");
  }

  passes::Scheme scheme_ = {.precision = Precision::fp16, .most_merged_bytes = 1 << 20};
  Dim batch_ = open_size("batch", 2);
  Dim tokens_ = open_size("tokens", 5);
  Value* x_ = input({batch_, tokens_, 8});
};

TEST_F(SiblingProducts, FeedAttentionAsOneThoughTheKeysHaveNoBias) {
  Value* q = shifted(project());
  Value* k = project();
  attend(q, k, shifted(project()));
  EXPECT_EQ(columns(), "48");
  EXPECT_THAT(node(0).origins, ::testing::IsSupersetOf({"n0", "n1", "n2", "n3", "n4"}));
}

TEST_F(SiblingProducts, LeaveValuesThatTensorCoresReadTransposed) {
  scheme_.precision = Precision::bf16;
  Value* q = project();
  Value* k = project();
  attend(q, k, project());
  EXPECT_EQ(columns(), "32 16");
}

TEST_F(SiblingProducts, TabulateTheConstantsInWhichTheirEpiloguesDiffer) {
  Value* by_column = binary(Fn::multiply, relu(project(8)), weights({8}));
  Value* by_number = unary(relu(project(24)), [](const Expr& e) { return e * 3.0 + 0.5; });
  read({by_column, by_number, relu(project())});
  EXPECT_EQ(columns(), "48");
}

TEST_F(SiblingProducts, ShareWhatTheyLoadForAWholeRow) {
  Value* gain = input({tokens_, 1});
  Value* first = binary(Fn::multiply, project(), gain);
  Value* other = binary(Fn::multiply, project(8), input({tokens_, 1}));
  read({first, other, binary(Fn::multiply, project(), gain)});
  EXPECT_EQ(columns(), "32 8");
}

TEST_F(SiblingProducts, LeaveEpiloguesOfOtherForms) {
  read({relu(project()), unary(project(8), Fn::tanh), binary(Fn::add, project(24), input({24})),
        binary(Fn::add, project(24), input({24}))});
  EXPECT_EQ(columns(), "16 8 24 24");
}

TEST_F(SiblingProducts, LeaveResultsThatWouldHaveToBeCopiedOrLieUnaligned) {
  scheme_.precision = Precision::fp32;
  read({project(), project(6)});
  output(project(8));
  output(concat({project(24), input({batch_, 1, 24})}, 1));
  output(matmul(reshape(project(4), {batch_, 1, tokens_ * 4}), input({batch_, tokens_ * 4, 8})));
  EXPECT_EQ(columns(), "16 6 8 24 4");
}

TEST_F(SiblingProducts, KeepTheirOwnPrecisions) {
  scheme_.overrides = {{"n1", Precision::bf16}};
  read({project(), project(8), project()});
  EXPECT_EQ(columns(), "32 8");
}

TEST_F(SiblingProducts, TakeTheirScalesAlongIn8Bits) {
  x_->name = "x";
  scheme_.ranges = {{"x", {-1, 1}}};
  scheme_.precision = Precision::int8;
  read({shifted(project()), project(8)});
  EXPECT_EQ(columns(), "24");
}

TEST_F(SiblingProducts, CopyOnlySoManyWeightsAndSharedOnesOnce) {
  Value* a = weights({8, 8});
  Value* b = weights({8, 8});
  scheme_.most_merged_bytes = size_t{2} * 8 * 8 * 2;
  for (int layer = 0; layer < 2; ++layer) {
    read({matmul(x_, a), matmul(x_, b)});
    x_ = input({batch_, tokens_, 8});
  }
  read({project(8), project(8)});
  EXPECT_EQ(columns(), "16 16 8 8");
}

TEST_F(SiblingProducts, IncludeConvolutionsThatSlideAlike) {
  Value* picture = input({batch_, 8, tokens_, 6});
  Value* scaled = binary(Fn::multiply, relu(conv(picture, 16, 3)), weights({16, 1, 1}));
  for (Value* head :
       {scaled, relu(conv(picture, 24, 3, 2)), relu(conv(picture, 32)), relu(conv(picture, 40, 3))})
    output(conv(head, 8, 3));
  EXPECT_EQ(columns(), "56 24 32 8 8 8 8");
}

TEST_F(SiblingProducts, LeaveConvolutionsThatOtherStepsRead) {
  Value* picture = input({batch_, 8, tokens_, 6});
  output(conv(relu(conv(picture, 16)), 8));
  output(conv(concat({relu(conv(picture, 24)), picture}, 1), 8));
  output(relu(conv(picture, 32)));
  EXPECT_EQ(columns(), "16 8 24 8 32");
}

TEST_F(SiblingProducts, StayApartWhereMemoryIsShort) {
  graph.fuses_sparingly = true;
  read({project(), project()});
  EXPECT_EQ(columns(), "16 16");
}

}  // namespace
}  // namespace camshaft::testing
