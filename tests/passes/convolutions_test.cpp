// The rules that fuse a convolution with what lies around it, for the GPU.
#include "ops/conv_pair.h"
#include "passes/fixture.h"

namespace camshaft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class AroundConvolutions : public PassTest {
 protected:
  Value* depthwise(Value* x, int64_t size, int64_t stride = 1, int64_t dilation = 1) {
    const int64_t channels = x->shape()[1].value();
    const ops::WindowAxis axis = {size, stride, dilation, size / 2, size / 2};
    return build().add(ops::Conv{{axis, axis}, channels, ops::Product::of(DType::f32)},
                       {x, weights({channels, 1, size, size}, 0.3)});
  }

  /// Of `shape`, with the element of `x` that `source` gives for each position.
  Value* gather(Value* x, Shape shape, const std::function<Indices(const Indices&)>& source) {
    return build().map({x->dtype(), std::move(shape)},
                       [&](ops::Operands& in, const Indices& at) { return in.load(x, source(at)); });
  }

  Value* upsample(Value* x) {
    const Shape& small = x->shape();
    return gather(x, {small[0], small[1], small[2] * 2, small[3] * 2},
                  [](const Indices& at) { return Indices{at[0], at[1], at[2] / 2, at[3] / 2}; });
  }

  /// Deals the channels out to blocks of 2x2 pixels, with the phases outermost or innermost.
  Value* interleave(Value* x, bool phases_first = true) {
    const Shape& small = x->shape();
    const Dim channels = small[1] / 4;
    return gather(x, {small[0], channels, small[2] * 2, small[3] * 2}, [&](const Indices& at) {
      const Dim phase = at[2] % 2 * 2 + at[3] % 2;
      return Indices{at[0], phases_first ? phase * channels + at[1] : at[1] * 4 + phase, at[2] / 2,
                     at[3] / 2};
    });
  }

  std::string in_halves() { return optimized(Precision::fp16); }

  Dim height_ = open_size("height", 5);
  Value* small_ = input({2, 8, height_, 6});
};

TEST_F(AroundConvolutions, AnExpansionJoinsItsDepthwiseFilter) {
  output(conv(relu(depthwise(silu(conv(input({2, 8, height_, 9}), 24)), 5, 2)), 8));
  EXPECT_EQ(in_halves(), "ConvPair Conv");
}

TEST_F(AroundConvolutions, NoPairFormsBeyondTheLimitsOfItsTactic) {
  output(depthwise(relu(conv(small_, 24)), 7));
  output(depthwise(relu(conv(small_, 24)), 3, 1, 2));
  output(depthwise(relu(conv(small_, 20)), 3));
  output(depthwise(relu(conv(small_, 24, 3)), 3));
  output(depthwise(binary(Fn::max, conv(small_, 24), weights({24, 1, 1})), 3));
  Value* shared = relu(conv(small_, 24));
  output(binary(Fn::max, depthwise(shared, 3), shared));
  EXPECT_THAT(in_halves(), Not(HasSubstr("ConvPair")));
}

TEST_F(AroundConvolutions, ADeepPairFormsOnlyOnFewPixels) {
  for (const int64_t batch : {1, 256}) output(depthwise(relu(conv(input({batch, 96, 7, 7}), 192)), 3));
  passes::optimize(graph, Precision::fp16, Reporter());
  EXPECT_EQ(node(0).op.name(), "ConvPair");
  EXPECT_EQ(graph.nodes().size(), 3);
}

TEST_F(AroundConvolutions, NoPairFormsOnAThinPicture) {
  for (const Shape& shape : {Shape{2, 8, 1, 40}, Shape{2, 8, 40, 3}})
    output(depthwise(relu(conv(input(shape), 24)), 3));
  EXPECT_THAT(in_halves(), Not(HasSubstr("ConvPair")));
}

TEST_F(AroundConvolutions, NoPairFormsWithoutTensorCores) {
  output(depthwise(relu(conv(small_, 24)), 3));
  passes::optimize(graph, passes::Scheme{.precision = Precision::fp16, .has_mma = false}, Reporter());
  EXPECT_THAT(graph.str(), Not(HasSubstr("ConvPair")));
}

TEST_F(AroundConvolutions, PhasesAreStoredWhereTheyBelong) {
  Value* skip = input({2, 8, height_ * 2, 12});
  output(binary(Fn::add, relu(interleave(conv(small_, 32, 3))), skip));
  EXPECT_EQ(optimized(), "Conv");
  EXPECT_EQ(op<ops::Conv>(0).phases, (Shape{2, 2}));
}

TEST_F(AroundConvolutions, AnotherOrderOfPhasesStaysACopy) {
  output(interleave(conv(small_, 32), false));
  EXPECT_EQ(optimized(), "Conv Map");
}

TEST_F(AroundConvolutions, ASmallPictureIsMultipliedBeforeItIsUpsampled) {
  Value* large = conv(input({2, 4, height_ * 2, 12}), 4);
  output(silu(conv(concat({large, upsample(small_), large}, 1), 16)));
  EXPECT_EQ(optimized(), "Conv Conv Concat Conv");
  EXPECT_EQ(node(1).inputs[0], small_);
}

TEST_F(AroundConvolutions, UpsamplingStaysBeforeAWindowOrWhenItMovesChannels) {
  Value* large = conv(input({2, 4, height_ * 2, 12}), 4);
  Value* shuffled = gather(small_, {2, 8, height_ * 2, 12},
                           [](const Indices& at) { return Indices{at[0], 7 - at[1], at[2] / 2, at[3] / 2}; });
  output(conv(concat({large, upsample(small_)}, 1), 16, 3));
  output(conv(concat({large, shuffled}, 1), 16));
  EXPECT_EQ(optimized(), "Conv Map Map Concat Conv Concat Conv");
}

TEST_F(AroundConvolutions, AGateOnALargePictureBecomesAPrologue) {
  Value* picture = relu(conv(input({2, 8, 96, 96}), 8));
  output(conv(binary(Fn::multiply, picture, conv(mean(mean(picture, 2), 3), 8)), 8));
  EXPECT_THAT(in_halves(), ::testing::EndsWith("Conv Conv"));
  EXPECT_TRUE(graph.nodes().back().op.as<ops::Conv>()->prologue);
}

TEST_F(AroundConvolutions, AGateOnASmallPictureStaysAStep) {
  Value* picture = relu(conv(small_, 8));
  output(conv(binary(Fn::multiply, picture, conv(mean(mean(picture, 2), 3), 8)), 8));
  EXPECT_THAT(in_halves(), ::testing::EndsWith("Map Conv"));
}

}  // namespace
}  // namespace camshaft::testing
