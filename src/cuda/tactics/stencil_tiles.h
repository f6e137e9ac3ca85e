// How the stencil kernel shares out a tile: patches, pitches and shared memory, and what those cost.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/stencil.h"

namespace camshaft::cuda {

/// Where the reductions over channels grow. In memory they leave room for a larger tile, with less halo.
enum class StencilTotals : uint8_t { on_chip, in_memory, added_by_cache };

/// What a stencil's offers differ in.
struct StencilConfig {
  int rows, columns;  // Of a tile.
  int threads;
  int blocks;  // On one multiprocessor.
  StencilTotals totals;

  [[nodiscard]] bool totals_on_chip() const { return totals == StencilTotals::on_chip; }
  /// Those that the kernel's launch bound adds, to hold a thread to 96 registers.
  [[nodiscard]] int spare_threads() const { return std::max(640 / blocks - threads, 0); }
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

  [[nodiscard]] int patches() const;
};

struct StencilTile {
  StencilTile(const std::vector<std::vector<ops::Stencil::Stage>>& stages, const StencilConfig& config);

  /// The patches of each filter in turn, as `256 * top + run`. Eight threads load at once, so `by_bank` has
  /// any eight in a row lie in different banks of shared memory, as far as they can. Global memory prefers
  /// rows.
  [[nodiscard]] std::vector<uint16_t> patches(bool by_bank) const;

  std::vector<FilterTile> filters;
  int pitch = 0;  // Of the two buffers.
  int buffer_floats = 0;
  int total_pitch = 0;
  int shared_bytes = 0;
  double cycles = 0;  // That a multiprocessor spends on one channel of it.
};

}  // namespace camshaft::cuda
