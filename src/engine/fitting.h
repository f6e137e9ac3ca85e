// Fits a model's graphs to a memory budget, before any kernel is compiled.
#pragma once

#include <functional>
#include <vector>

#include "engine/budget.h"
#include "ir/graph.h"
#include "tiling/tiling.h"

namespace camshaft::engine {

/// A graph as it was imported, and the passes that it is to go through.
struct Draft {
  Graph graph;
  std::function<void(Graph&)> optimize;
};

enum class Ports : uint8_t {
  callers,    ///< The one graph reads and writes the caller's memory.
  registers,  ///< The graphs are the segments of a host program.
};

/// One for each draft; they all hold their memory at once, and the very first piece has the budget's fixed
/// bytes in its overhead. It spends speed only as far as it must: first the steps are reordered, then fusion
/// holds back, then graphs are tiled. Throws `Budget::refusal` if nothing helps.
std::vector<tiling::Pieces> fit(std::vector<Draft> drafts, Ports ports, const plan::Backend& backend,
                                const Budget& budget, const Reporter& reporter);

}  // namespace camshaft::engine
