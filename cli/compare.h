// What `check` finds.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "camshaft/faults.h"

namespace camshaft::cli {

struct Comparison : Difference {
  std::string output;
  std::string against;  ///< A data folder, or "reference".
};

inline size_t failure_count(const std::vector<Comparison>& comparisons) {
  return comparisons.size() - std::ranges::count_if(comparisons, &Comparison::passed);
}

}  // namespace camshaft::cli
