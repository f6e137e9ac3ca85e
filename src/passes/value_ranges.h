// Calibration knows tensors by their names in the model. This carries what it found to the values of a fused
// graph.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "passes/ranges.h"

namespace camshaft::passes {

/// Whether each element of its output is one of its inputs', so that it does the same to codes as to numbers.
bool only_moves(const Node& node);

inline Range hull(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

struct ValueRange {
  std::optional<Range> range;
  /// It joins parts so unlike in size that one grid would leave the smaller only a few steps.
  bool is_mixed = false;
};

/// By value id. A range begins at zero if the value is proven not to be negative, which a symmetric threshold
/// does not tell.
std::vector<ValueRange> find_value_ranges(const Graph& graph, const Ranges& named);

}  // namespace camshaft::passes
