// What flows between an engine's steps, and the memory that it holds on the way.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// Where some data comes from, constants apart. Both lists ascend.
struct Sources {
  std::vector<size_t> steps;   ///< In `Engine::steps()`. Only in a loop can a source follow its reader.
  std::vector<size_t> inputs;  ///< In `Engine::inputs()`.
};

/// Room in the arena for an intermediate tensor, or for several that are joined or replace one another.
struct Allocation {
  size_t bytes = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

struct StepFlow {
  Sources sources;
  /// The sum of the allocations that last over this step. The largest is `MemoryReport::peak_live`.
  size_t live_bytes = 0;
  /// The one that it writes. Unset if its result leaves the graph, its segment or its tiled part.
  std::optional<size_t> allocation;
  /// The host takes a size, a count or a condition from its result.
  bool is_read_by_host = false;
};

/// Consecutive steps that run other than exactly once.
struct StepGroup {
  std::string kind;    ///< "loop", "then", "else", "variant" (for one rank of an input) or "tiles".
  std::string detail;  ///< The ONNX node that steers them or, for tiles, their number and size.
  size_t first_step = 0;
  size_t last_step = 0;
};

/// Sizes count as they do in `MemoryReport`.
struct Dataflow {
  std::vector<StepFlow> steps;   ///< One for each of `Engine::steps()`.
  std::vector<Sources> outputs;  ///< One for each of `Engine::outputs()`.
  /// One that no step writes is what a part of a tiled plan finds in the arena: the tensors between parts,
  /// and the copies of its tiles.
  std::vector<Allocation> allocations;
  std::vector<StepGroup> groups;  ///< Each comes before those inside it.
};

/// Unset for a plan that was stored without it; `build` makes a new plan from the same file.
std::optional<Dataflow> dataflow_of(const Engine& engine);

}  // namespace camshaft
#pragma GCC visibility pop
