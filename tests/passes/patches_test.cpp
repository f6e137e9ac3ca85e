#include "ops/conv.h"
#include "passes/fixture.h"

namespace camshaft::testing {
namespace {

class Patches : public PassTest {
 protected:
  void embed(int64_t channels, const ops::WindowAxis& down, const ops::WindowAxis& across) {
    Value* picture = input({2, channels, height_, 26});
    Value* filters = weights({8, channels, down.size, across.size}, 0.1);
    output(relu(build().add(ops::Conv{{down, across}, 1, ops::Product::of(DType::f32)}, {picture, filters})));
  }

  Dim height_ = open_size("height", 21);
};

TEST_F(Patches, BecomeThePixelsOfAPointwiseConvolution) {
  embed(3, {5, 5}, {8, 8});
  EXPECT_EQ(optimized(Precision::fp16), "Map Conv");
  EXPECT_EQ(node(1).inputs[1]->shape(), (Shape{8, 120, 1, 1}));
}

TEST_F(Patches, StayIfTheyOverlapArePaddedAreSmallOrHaveManyChannels) {
  embed(3, {8, 5}, {8, 8});
  embed(3, {8, 8}, {8, 8, 1, 1, 0});
  embed(3, {4, 4}, {4, 4});
  embed(8, {8, 8}, {8, 8});
  EXPECT_EQ(optimized(Precision::fp16), "Conv Conv Conv Conv");
}

}  // namespace
}  // namespace camshaft::testing
