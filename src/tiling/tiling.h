// Cuts a graph that is too large into parts and tiles. See partition.h for how tiles work.
#pragma once

#include <optional>
#include <vector>

#include "plan/footprint.h"
#include "tiling/partition.h"

namespace camshaft::tiling {

struct Piece {
  plan::Program program;
  /// What it adds to the whole. The first piece's has the arena that all of them share.
  plan::Footprint footprint;
  std::optional<TiledRegion> region;
};

/// A graph as the programs of its parts, or as one program with an empty partition.
struct Pieces {
  Signature signature;  // The whole graph's.
  Partition partition;
  std::vector<Piece> list;

  [[nodiscard]] plan::Footprint footprint() const;
};

struct Terms {
  size_t room = 0;                // For the total of the footprint.
  bool ports_are_callers = true;  // Otherwise the graph's inputs and outputs always lie on the device.
};

/// The quickest way to run `graph`, which has nodes, within the terms. If there is none, the smallest, which
/// does not depend on the room. `whole` is the graph as one program. No kernel is compiled.
Pieces cut_to_fit(const Graph& graph, const Piece& whole, const plan::Backend& backend, const Terms& terms);

}  // namespace camshaft::tiling
