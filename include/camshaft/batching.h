// Whether the inputs of separate runs may be stacked into one.
#pragma once

#include <cstdint>
#include <string>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// A row is one position along the first axis of every input and output.
struct Batching {
  /// How many rows one run may have.
  int64_t least_rows = 0;
  int64_t most_rows = 0;
  /// Empty if it is proven that each output row depends on its own input row alone, and neither on its
  /// position nor on the number of rows. Otherwise, what stands in the way of the proof.
  std::string doubt;
};

/// Follows the rows through the engine's model, which takes about as long as reading that model.
Batching batching_of(const Engine& engine);

}  // namespace camshaft
#pragma GCC visibility pop
