// What an index that is not linear comes to along one loop, found with work that does not grow with its
// length.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace camshaft::tiling {

/// Neighbouring positions of a loop, and bounds on the index at all of them.
struct Stretch {
  int64_t first = 0;
  int64_t count = 0;
  Interval reads = {0, 0};
};

/// Stretches that cover `loop` in order, whatever the other loops of `extents` count. A short loop has one
/// for each position. A long one has some thousands, of which one starts at each of `cuts`, given in order.
/// There are none if the index depends on the run, or has no bounds worth having.
std::vector<Stretch> survey_index(const Expr& index, const Node& node, const Shape& extents, int loop,
                                  std::span<const int64_t> cuts);

}  // namespace camshaft::tiling
