#include "plan/schedule.h"

#include <gmock/gmock.h>

#include "interpreter.h"
#include "plan/stages.h"
#include "support/network.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

class Economy : public ::testing::Test, public Network {
 protected:
  static constexpr int64_t tensor_bytes = 4 * 8 * 8 * sizeof(float);

  /// How many tensors the arena holds before and after. The answers must stay the reference's.
  std::pair<size_t, size_t> arenas() {
    plan::Program program = plan::lay_out(graph, AlignedRules());
    const size_t before = plan::activation_bytes(program, {});
    plan::economize(program);
    const std::vector<Tensor> inputs = random_inputs();
    EXPECT_TRUE(near(interpret(program, inputs).at(0), evaluate(graph, inputs).at(0), 0));
    return {before / tensor_bytes, plan::activation_bytes(program, {}) / tensor_bytes};
  }

  Value* x_ = input({1, 4, 8, 8});
};

TEST_F(Economy, BranchesAreJoinedAsSoonAsTheyAreMade) {
  std::vector<Value*> branches(8);
  for (Value*& branch : branches) branch = conv(x_, 4, 3);
  Value* best = branches[0];
  for (Value* branch : std::span(branches).subspan(1)) best = binary(Fn::max, best, branch);
  output(conv(best, 4));
  EXPECT_EQ(arenas(), std::pair(9UL, 2UL));
}

TEST_F(Economy, TheHungrierBranchGoesFirst) {
  Value* const modest = conv(x_, 4);
  Value* const hungry = conv(conv(x_, 32), 4);
  output(binary(Fn::add, modest, hungry));
  EXPECT_EQ(arenas(), std::pair(10UL, 9UL));
}

TEST_F(Economy, AMapWritesOverWhatItReadsLast) {
  output(conv(unary(relu(conv(x_, 4)), Fn::tanh), 4));
  EXPECT_EQ(arenas(), std::pair(2UL, 1UL));
}

TEST_F(Economy, ButNotOverWhatIsReadLater) {
  Value* const kept = conv(x_, 4);
  output(conv(binary(Fn::add, relu(kept), kept), 4));
  EXPECT_EQ(arenas(), std::pair(3UL, 2UL));
}

TEST_F(Economy, NorOverWhatItAlsoReadsElsewhere) {
  Value* const square = conv(x_, 4);
  output(conv(binary(Fn::add, square, transpose(square, {0, 1, 3, 2})), 4));
  EXPECT_EQ(arenas(), std::pair(2UL, 2UL));
}

}  // namespace
}  // namespace camshaft::testing
