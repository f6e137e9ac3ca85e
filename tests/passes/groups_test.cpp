#include "ops/conv.h"
#include "passes/fixture.h"

namespace camshaft::testing {
namespace {

class NarrowGroups : public PassTest {
 protected:
  /// The groups that are left of so many, each with these channels and filters.
  int64_t groups_left_of(int64_t groups, int64_t channels, int64_t filters,
                         Precision precision = Precision::fp16) {
    graph = {};
    Value* x = input({2, groups * channels, 5, 4});
    Value* taps = weights({groups * filters, channels, 3, 2}, 0.2);
    output(relu(build().add(ops::Conv{{{3}, {2}}, groups, ops::Product::of(DType::f32)}, {x, taps})));
    EXPECT_EQ(optimized(precision), "Conv");
    return op<ops::Conv>(0).groups;
  }
};

TEST_F(NarrowGroups, JoinUpTo32Channels) {
  EXPECT_EQ(groups_left_of(32, 4, 4), 4);
  EXPECT_EQ(groups_left_of(8, 4, 8), 2);
  EXPECT_EQ(groups_left_of(6, 8, 3), 2);
  EXPECT_EQ(groups_left_of(40, 3, 3), 5);
}

TEST_F(NarrowGroups, StayIfWideDepthwiseUnalignedOrInFp32) {
  EXPECT_EQ(groups_left_of(4, 24, 24), 4);
  EXPECT_EQ(groups_left_of(32, 1, 1), 32);
  EXPECT_EQ(groups_left_of(5, 3, 3), 5);
  EXPECT_EQ(groups_left_of(32, 4, 4, Precision::fp32), 32);
}

}  // namespace
}  // namespace camshaft::testing
