// How the stencil kernel shares out a tile: patches, pitches and shared memory, and what those cost.
#pragma once

#include <vector>

#include "ops/stencil.h"

namespace camshaft::cuda {

/// What a stencil's offers differ in.
struct StencilConfig {
  int rows, columns;  // Of a tile.
  int threads;
  int blocks;  // On one multiprocessor.
  bool totals_on_chip;
  int most_weights;  // That a thread holds at once.

  [[nodiscard]] std::string str() const;
};

/// One filter's share of a tile.
struct FilterTile {
  ops::Stencil::Stage stage;
  int rows, runs;  // Of what it computes.
  int patch_rows;
  int lines_at_once;
  int pitch;  // Of the buffer that it reads.
  double cycles;
};

struct StencilTile {
  StencilTile(const std::vector<std::vector<ops::Stencil::Stage>>& stages, const StencilConfig& config);

  std::vector<std::vector<FilterTile>> chains;
  int buffer_floats = 0;
  int total_pitch = 0;
  int shared_bytes = 0;
  double cycles = 0;  // That a multiprocessor spends on one channel of it.
};

}  // namespace camshaft::cuda
