#include "ops/stencil.h"

#include "ops/conv.h"
#include "ops/reduce.h"
#include "passes/fixture.h"

namespace camshaft::testing {
namespace {

using ops::Stencil;

class Stencils : public PassTest {
 protected:
  Value* filter(Value* x, int64_t size, int64_t pad, bool has_bias = true, int64_t stride = 1) {
    const int64_t channels = x->shape()[1].value();
    std::vector<Value*> inputs = {x, weights({channels, 1, size, size}, 0.3)};
    if (has_bias) inputs.push_back(weights({channels}));
    const ops::Window window(2, {size, stride, 1, pad, pad});
    return build().add(ops::Conv{window, channels, ops::Product::of(DType::f32, has_bias)}, inputs);
  }
  Value* filter(Value* x) { return filter(x, 3, 1); }

  /// Drops the axis.
  Value* over_channels(Value* x, Reduction reduction = Reduction::sum) {
    const Shape shape = {x->shape()[0], x->shape()[2], x->shape()[3]};
    const Indices at = counters(shape);
    const Expr element =
        Expr::load(0, DType::f32, Indices{at[0], Dim::index(3, x->shape()[1]), at[1], at[2]});
    const Nest nest = {.shape = shape, .window = {x->shape()[1]}, .statistics = {{reduction, element}}};
    return build().add(ops::Reduce{DType::f32, nest}, {x});
  }

  Value* frames(int64_t channels = 2) { return input({1, channels, 36, 37}); }
};

class RunningMaximum : public Stencils, public ::testing::WithParamInterface<bool> {};

/// Its first index is zeros: a constant, or a Map if the batch is open.
TEST_P(RunningMaximum, OverChainsIsOneStepOfTwoPlanes) {
  Value* const x = input({GetParam() ? open_size("n", 1) : 1, 2, 33, 32});
  Value* latest = filter(x, 5, 2, false);
  Value* best = over_channels(latest);
  Value* which =
      build().cast(build().map(best->type, [](auto&, auto&) { return Expr::literal(0.0F); }), DType::i32);
  for (const int index : {1, 2, 3}) {
    latest = filter(index == 2 ? x : latest);
    Value* const raised = binary(Fn::max, over_channels(latest), best);
    which = build().map({DType::i32, best->shape()}, [&](ops::Operands& in, const Indices& at) {
      return select(equal(in.load(raised, at), in.load(best, at)), in.load(which, at), Dim(index));
    });
    best = raised;
  }
  output(best);
  output(which);
  EXPECT_THAT(optimized(), ::testing::Not(::testing::ContainsRegex("Conv|Reduce|Stencil.*Stencil")));
  EXPECT_EQ(op<Stencil>(0).chains.size(), 2);
  EXPECT_EQ(op<Stencil>(0).totals(), 4);
  EXPECT_EQ(op<Stencil>(0).planes.size(), 2);
}

INSTANTIATE_TEST_SUITE_P(Stencils, RunningMaximum, ::testing::Bool());

TEST_F(Stencils, StepsBetweenFiltersAreTakenAndEachPaddingIsKept) {
  Value* const scaled = binary(Fn::multiply, filter(frames(), 5, 1), weights({2, 1, 1}));
  output(relu(filter(filter(silu(scaled), 3, 2), 4, 3)));
  EXPECT_EQ(optimized(), "Stencil");
  EXPECT_EQ(op<Stencil>(0).chains.at(0).size(), 3);
}

TEST_F(Stencils, OpenSizesFuse) {
  Value* const x = input({open_size("n", 2), 2, open_size("h", 5), open_size("w", 7)});
  Value* const y = filter(relu(filter(x)));
  output(
      binary(Fn::subtract, over_channels(y, Reduction::max), reshape(mean(y, 1), over_channels(y)->shape())));
  EXPECT_THAT(optimized(), ::testing::Not(::testing::ContainsRegex("Conv|Reduce|Stencil.*Stencil")));
  EXPECT_EQ(op<Stencil>(0).planes.size(), 1);
}

TEST_F(Stencils, AnIntermediateThatIsReadElsewhereEndsTheChain) {
  Value* const first = relu(filter(frames()));
  output(binary(Fn::add, filter(filter(first)), first));
  EXPECT_EQ(optimized(), "Stencil Stencil Map");
}

TEST_F(Stencils, TotalsOfAnotherSizeStayApart) {
  Value* const first = filter(frames());
  output(over_channels(first));
  output(over_channels(filter(first, 3, 0)));
  EXPECT_EQ(optimized(), "Stencil Reduce Stencil Reshape");
}

TEST_F(Stencils, AStepThatDependsOnThePixelIsLeftOut) {
  output(filter(binary(Fn::multiply, filter(frames()), weights({37}))));
  EXPECT_EQ(optimized(), "Stencil Map Stencil");
}

TEST_F(Stencils, IntegersThatAPlaneWouldRoundAreLeftOut) {
  Value* const sum = over_channels(filter(frames()));
  output(build().map({DType::i64, sum->shape()}, [&](ops::Operands& in, const Indices& at) {
    return select(in.load(sum, at) < 0, Dim((1 << 24) + 1), Dim(0));
  }));
  EXPECT_EQ(optimized(), "Stencil Map");
}

TEST_F(Stencils, ALongChainIsCutWhereItsHaloWouldNotFit) {
  Value* x = frames(1);
  for (int k = 0; k < 5; ++k) x = filter(x, 9, 4);
  output(x);
  EXPECT_EQ(optimized(), "Stencil Stencil");
}

TEST_F(Stencils, FiltersWithAStrideOrAmongDenseConvolutionsStayAsTheyAre) {
  output(filter(input({1, 2, 70, 70}), 3, 1, true, 2));
  output(filter(conv(frames(), 8)));
  EXPECT_EQ(optimized(), "Conv Conv Conv");
}

}  // namespace
}  // namespace camshaft::testing
