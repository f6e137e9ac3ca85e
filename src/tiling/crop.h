#pragma once

#include <span>

#include "tiling/direction.h"

namespace camshaft::tiling {

/// The graph of one tile of a span, with the symbols that `Part` describes. Its inputs are the span's
/// imports.
Graph crop_graph(const Timeline& timeline, Span span, std::span<const Direction> directions,
                 std::span<const Value* const> outputs);

}  // namespace camshaft::tiling
