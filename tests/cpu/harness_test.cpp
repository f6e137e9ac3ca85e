// The harness itself: it must pass a right kernel and fail a wrong one.
#include "support/harness.h"

#include <gmock/gmock.h>

#include <cstring>
#include <set>

#include "ops/map.h"
#include "support/tactic_cases.h"

namespace camshaft::testing {
namespace {

using ::testing::HasSubstr;

/// What the harness says of a kernel that copies `count` floats of each of two padded rows of three.
std::string verdict_on_copying(size_t count) {
  const plan::Operand rows = padded({DType::f32, {2, 3}}, {0, 1});
  const Trial trial({ops::Map::copy(rows.type), {rows}, rows}, {});
  return trial
      .check([&](const Sizes&, std::span<const GuardedBlock> inputs, GuardedBlock& output) {
        for (const size_t row : {0, 16}) {
          std::byte* const to = output.bytes.data() + output.first + row;
          std::memset(to, 0, count * sizeof(float));
          std::memcpy(to, inputs[0].bytes.data() + inputs[0].first + row,
                      std::min<size_t>(count, 3) * sizeof(float));
        }
      })
      .message();
}

TEST(Harness, PassesARightKernel) { EXPECT_EQ(verdict_on_copying(3), ""); }
TEST(Harness, FindsUnwrittenElements) { EXPECT_THAT(verdict_on_copying(2), HasSubstr("2 elements")); }
TEST(Harness, FindsWritesToPadding) { EXPECT_THAT(verdict_on_copying(4), HasSubstr("12 bytes from")); }

TEST(Harness, EveryCaseHasItsOwnNameAndAnAnswer) {
  std::set<std::string> names;
  for (const TacticCase& test : gpu_tactic_cases()) {
    EXPECT_TRUE(names.insert(test.name).second) << test.name;
    const Trial trial(test.problem, test.sizes.back());
    EXPECT_FALSE(trial.check([](auto&&...) {})) << test.name;
  }
}

}  // namespace
}  // namespace camshaft::testing
