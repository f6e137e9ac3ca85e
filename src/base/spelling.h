#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>
#include <utility>
#include <vector>

namespace camshaft {

/// The fewest edits that make `wanted` a part of `name`, whatever their case.
inline size_t edits_to_find(std::string_view wanted, std::string_view name) {
  std::vector<size_t> row(name.size() + 1);
  for (const unsigned char letter : wanted) {
    size_t diagonal = row[0]++;
    for (size_t k = 0; k < name.size(); ++k) {
      const bool differs = std::tolower(letter) != std::tolower(static_cast<unsigned char>(name[k]));
      const size_t best = std::min({diagonal + (differs ? 1 : 0), row[k] + 1, row[k + 1] + 1});
      diagonal = std::exchange(row[k + 1], best);
    }
  }
  return std::ranges::min(row);
}

}  // namespace camshaft
