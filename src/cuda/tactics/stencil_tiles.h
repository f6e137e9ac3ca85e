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

  [[nodiscard]] std::string str() const;
};

/// One filter's share of a tile.
struct FilterTile {
  ops::Stencil::Stage stage;
  int head, next_head;  // The numbers of the filters that begin its chain and the next.
  int like;             // The first filter with the same taps.
  int rows, runs;       // Of what it computes.
  int patch_rows;
  int shortest, tallest;  // Of the patches of the filters that are like it.
  int lines_at_once;
  double cycles;
};

struct StencilTile {
  StencilTile(const std::vector<std::vector<ops::Stencil::Stage>>& stages, const StencilConfig& config);

  std::vector<FilterTile> filters;
  int pitch = 0;  // Of the two buffers.
  int buffer_floats = 0;
  int total_pitch = 0;
  int shared_bytes = 0;
  double cycles = 0;  // That a multiprocessor spends on one channel of it.
};

}  // namespace camshaft::cuda
