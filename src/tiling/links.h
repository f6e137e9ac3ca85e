// Which positions of its inputs a node reads, as its output is walked along one axis.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace camshaft::tiling {

/// One load of an input that is not a constant.
struct Link {
  static constexpr int anywhere = -1;
  /// The most positions that any tensor may move for one period.
  static constexpr int64_t highest_rate = 1 << 24;

  struct Read {
    int64_t position;  // In the output.
    int64_t source;    // In the input.
  };

  const Value* input = nullptr;
  int axis = anywhere;  // Of the input: the one along which the load advances.

  /// It advances by `advance` for each `per` positions of the output; only roughly, if there is an outline.
  int64_t advance = 1;
  int64_t per = 1;
  /// With no outline, position i reads from `(advance * i + offsets) / per`.
  Interval offsets = {0, 0};
  /// The corners of the convex hull around all the reads. They include those that stray most from any line.
  std::vector<Read> outline;

  [[nodiscard]] bool is_exact() const { return outline.empty(); }
  /// Bounds on `read * output_rate - i * input_rate`, over all positions i and all that they read. None if
  /// the link is exact, and the rates are in another ratio.
  [[nodiscard]] std::optional<Interval> deviation(int64_t input_rate, int64_t output_rate) const;
};

/// None if the node cannot give a part of that axis alone.
std::optional<std::vector<Link>> links_along(const Node& node, int axis);

}  // namespace camshaft::tiling
