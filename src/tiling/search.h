#pragma once

#include <vector>

#include "tiling/ladder.h"

namespace camshaft::tiling {

struct Pick {
  Span span;
  Rung rung;
};

/// Chooses where parts end and how large their tiles are, by the ladders' estimates.
class Search {
 public:
  Search(const Timeline& timeline, const Setting& setting);

  /// The least allowance that can be met.
  [[nodiscard]] double least_bytes() const;
  /// The quickest parts of which none takes more than `allowance`, which must be one that can be met.
  [[nodiscard]] std::vector<Pick> cheapest_within(double allowance) const;

 private:
  std::vector<int> ends_;                                // Where a part may begin or end, ascending.
  std::vector<std::vector<std::vector<Rung>>> ladders_;  // By the number of the end, then of the beginning.
};

}  // namespace camshaft::tiling
