#include "plan/branches.h"

#include <gmock/gmock.h>

#include "interpreter.h"
#include "plan/schedule.h"
#include "plan/stages.h"
#include "support/network.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

using plan::Waits;

class Branches : public ::testing::Test, public Network {
 protected:
  plan::Program planned(double microseconds = 10) {
    plan::Program program = plan::lay_out(graph, AlignedRules());
    plan::Outline& outline = program;
    plan::find_branches(program, std::vector(program.steps.size(), microseconds), outline);
    return program;
  }

  /// Two chains of two steps between a first step and a last.
  void add_diamond(const Dim& batch) {
    Value* x = conv(input({batch, 4, 8, 8}), 4);
    Value* left = conv(conv(x, 4), 4);
    output(conv(concat({left, conv(conv(x, 4), 4)}, 1), 4));
  }
};

TEST_F(Branches, WaitOnlyForWhatTheyRead) {
  add_diamond(1);
  const plan::Program program = planned();
  EXPECT_EQ(program.waits.at(0), (Waits{{}, {0}, {1}, {0}, {3}, {4, 2}}));
  const std::vector<Tensor> inputs = random_inputs();
  EXPECT_TRUE(near(interpret(in_reckless_order(program), inputs).at(0), evaluate(graph, inputs).at(0), 0));
}

TEST_F(Branches, AreNotWorthItForTinyGains) {
  add_diamond(1);
  EXPECT_THAT(planned(1).waits.at(0), ::testing::IsEmpty());
}

TEST_F(Branches, GiveWayAtSizesWhereTheyWouldTakeMuchMemory) {
  add_diamond(open_size("batch", 1));
  const plan::Program chained = planned(0);
  const plan::Program branched = planned();
  const plan::Placement small = plan::place(branched.buffers, {1});
  EXPECT_TRUE(small.suits_branches);
  EXPECT_GT(small.bytes, plan::place(chained.buffers, {1}).bytes);
  const plan::Placement large = plan::place(branched.buffers, {1 << 20});
  EXPECT_FALSE(large.suits_branches);
  EXPECT_EQ(large.bytes, plan::place(chained.buffers, {1 << 20}).bytes);
}

}  // namespace
}  // namespace camshaft::testing
