// Which positions of its inputs a node reads, as its output is walked along one axis.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace camshaft::tiling {

/// One load of an input that is not a constant.
struct Link {
  static constexpr int anywhere = -1;

  const Value* input = nullptr;
  int axis = anywhere;  // Of the input: the one along which the load advances.

  /// It advances by `advance` for each `per` positions of the output; only roughly, if there is a table.
  int64_t advance = 1;
  int64_t per = 1;
  /// With no table, position i reads from `(advance * i + offsets) / per`.
  Interval offsets = {0, 0};
  /// What each position reads.
  std::vector<Interval> table;

  [[nodiscard]] bool is_exact() const { return table.empty(); }
  /// Bounds on `read * output_rate - i * input_rate`, over all positions i and all that they read. None if
  /// the link is exact, and the rates are in another ratio.
  [[nodiscard]] std::optional<Interval> deviation(int64_t input_rate, int64_t output_rate) const;
};

/// None if the node cannot give a part of that axis alone.
std::optional<std::vector<Link>> links_along(const Node& node, int axis);

}  // namespace camshaft::tiling
