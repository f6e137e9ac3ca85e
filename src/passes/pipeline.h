#pragma once

#include "base/reporter.h"
#include "camshaft/options.h"
#include "ir/graph.h"
#include "passes/magnitudes.h"
#include "passes/scheme.h"

namespace camshaft::passes {

/// Simplifies, sets precisions and fuses, verifying the graph as it goes. `inputs` is as for `Magnitudes`.
void optimize(Graph& graph, const Scheme& scheme, const Reporter& reporter,
              std::span<const Magnitude> inputs = {});

/// For a device that has every precision.
inline void optimize(Graph& graph, Precision precision, const Reporter& reporter) {
  optimize(graph, Scheme{.precision = precision}, reporter);
}

}  // namespace camshaft::passes
