#pragma once

#include <optional>
#include <vector>

#include "passes/magnitudes.h"
#include "passes/scheme.h"
#include "passes/value_ranges.h"

namespace camshaft::passes {

/// By the id of its output: the precision of each product that is to work in 8 bits. A product that was asked
/// to and will not gets a note that says why.
std::vector<std::optional<Precision>> choose_8_bit_layers(Graph& graph, const Scheme& scheme,
                                                          std::span<const ValueRange> ranges,
                                                          const Magnitudes& magnitudes);

}  // namespace camshaft::passes
