// The loop of the CPU's stencils, compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace camshaft::cpu::simd {

/// `sums[y][x] = the sum over i and j of input[y + i][x + j] * weights[i][j]`. It works in whole patches, so
/// both planes need room for those.
struct PlaneFilter {
  /// Of both planes. It is a constant so that every row of a patch is at a known distance, and an odd number
  /// of cache lines so that those rows fall in different sets.
  static constexpr int64_t pitch = 336;
  static constexpr int64_t patch_rows = 10;

  const float* input;
  float* sums;
  int64_t rows, columns;
  const float* weights;
  int64_t lines, taps;
  int64_t line_step;  // Between lines of weights.
};

void filter_plane(const PlaneFilter& filter);

}  // namespace camshaft::cpu::simd
