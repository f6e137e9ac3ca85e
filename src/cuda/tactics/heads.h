// Attention as kernels/softmax_rows.cuh sees it.
#pragma once

#include "cuda/kernel.h"

namespace camshaft::cuda {

struct Heads {
  Shape batch;
  Dim queries, keys;
  int width, columns;
  /// How many of the first keys a query needs: all, unless the scores hide the later ones by their positions.
  /// It is in terms of the output's counters, and never falls from one query to the next.
  Dim keys_seen;

  explicit Heads(const Problem& problem);

  [[nodiscard]] Indices position(const Dim& head, const Dim& row, const Dim& column) const;
  [[nodiscard]] Dim tasks(int tile_queries) const { return product(batch) * ceil_div(queries, tile_queries); }

  /// Gives a kernel all that kernels/softmax_rows.cuh reads.
  void write(KernelWriter& writer, int slabs, int tile_keys) const;
};

}  // namespace camshaft::cuda
