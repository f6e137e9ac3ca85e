#include "plan/placement.h"

#include <gmock/gmock.h>

#include <random>

namespace camshaft::plan {
namespace {

using ::testing::ElementsAre;

Buffer activation(const Dim& bytes, int first, int last) {
  return {.bytes = bytes, .first_step = first, .last_step = last};
}

TEST(Placement, AChainAlternatesBetweenTwoPlaces) {
  const std::vector buffers = {activation(1000, 0, 1), activation(1000, 1, 2), activation(1000, 2, 3)};
  const Placement placement = place(buffers, {});
  EXPECT_THAT(placement.offsets, ElementsAre(0, 1024, 0));
  EXPECT_EQ(placement.bytes, 2048);
}

TEST(Placement, TriesAgainWhereLargestFirstLeavesAGap) {
  const std::vector buffers = {activation(768, 0, 1), activation(512, 1, 2), activation(512, 2, 3),
                               activation(768, 3, 4)};
  EXPECT_EQ(place(buffers, {}).bytes, 768 + 512);
}

TEST(Placement, PortsAndEmptyBuffersTakeNoRoom) {
  const Dim n = Dim::symbol(0, "n");
  const std::vector buffers = {Buffer{Buffer::Role::input, 0, 4096}, Buffer{Buffer::Role::output, 0, 4096},
                               activation(n * 256, 0, 1)};
  EXPECT_EQ(place(buffers, {0}).bytes, 0);
  EXPECT_EQ(place(buffers, {3}).bytes, 768);
}

/// One buffer starts at each step, and one in `rarity` lives for up to `longest` steps.
void expect_apart_and_near_the_peak(unsigned rarity, unsigned longest) {
  constexpr int steps = 2000;
  std::mt19937 bits(1);
  std::vector<Buffer> buffers;
  std::vector<size_t> live(steps + longest);
  for (int step = 0; step < steps; ++step) {
    const auto life = static_cast<int>(bits() % rarity == 0 ? bits() % longest : 1 + bits() % 4);
    const size_t bytes = arena_alignment << bits() % 8;
    buffers.push_back(activation(static_cast<int64_t>(bytes), step, step + life));
    for (int k = step; k <= step + life; ++k) live[k] += bytes;
  }

  const Placement placement = place(buffers, {});
  const auto end_of = [&](size_t k) { return placement.offsets[k] + buffers[k].bytes.value(); };
  for (size_t a = 0; a < buffers.size(); ++a) {
    ASSERT_EQ(placement.offsets[a] % arena_alignment, 0);
    ASSERT_LE(end_of(a), placement.bytes);
    for (size_t b = a + 1; b < buffers.size() && buffers[b].first_step <= buffers[a].last_step; ++b)
      ASSERT_TRUE(end_of(a) <= placement.offsets[b] || end_of(b) <= placement.offsets[a])
          << a << " and " << b;
  }
  EXPECT_LE(placement.bytes, std::ranges::max(live) * 11 / 10);
}

TEST(Placement, KeepsLiveBuffersApartAndStaysNearThePeak) { expect_apart_and_near_the_peak(10, 200); }

TEST(Placement, DoesSoInACrowdToo) { expect_apart_and_near_the_peak(2, 1500); }

}  // namespace
}  // namespace camshaft::plan
