#pragma once

#include <vector>

#include "tiling/partition.h"
#include "tiling/timeline.h"

namespace camshaft::tiling {

/// One way in which a span can be cut, such as along the batch or the rows, followed through all its tensors.
struct Direction {
  std::vector<Motion> motions;  // By value id.
  Sweep sweep;                  // As found, it has one tile.
  bool is_batch = false;

  [[nodiscard]] const Motion& of(const Value& value) const { return motions[value.id]; }
};

/// Those along the axes of the span's largest result, outermost first. Any of them can be cut together.
std::vector<Direction> directions_of(const Timeline& timeline, Span span);

}  // namespace camshaft::tiling
