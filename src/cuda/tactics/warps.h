// What the tactics share whose warps do their own copying: see kernels/warps.cuh.
#pragma once

#include <algorithm>
#include <optional>

#include "cuda/tactics/cost.h"
#include "cuda/tactics/gemm.h"

namespace camshaft::cuda {

/// How blocks of such warps share a multiprocessor.
struct Residence {
  int blocks_per_sm = 0;
  bool fetch_early = false;  // Whether the epilogue's operands wait in registers during the products.

  /// For threads that hold so many sums, among so many `registers`. None if those are too many.
  static std::optional<Residence> of(const Gemm& gemm, const Target& target, int threads, int shared_bytes,
                                     int sums_per_thread, double registers) {
    if (registers > 255) return std::nullopt;
    const double operands = gemm.loads.registers * sums_per_thread;
    const bool fetch_early = operands <= 32 && sums_per_thread <= 64;
    int blocks =
        std::clamp(static_cast<int>(65536 / (registers + (fetch_early ? operands : 0))) / threads, 1, 4);
    while (shared_bytes > target.shared_for_each_of(blocks)) --blocks;
    return Residence{blocks, fetch_early};
  }

  void write(KernelWriter& writer) const {
    writer.constant("kBlocksPerSm", blocks_per_sm);
    writer.flag("kFetchEarly", fetch_early);
  }
};

/// The tiles that the busiest multiprocessor runs, and how many of them at once.
struct Workload {
  double tiles;
  double resident;

  Workload(const Gemm& gemm, const Tile& tile, const Residence& residence, const Target& target)
      : tiles(cost::blocks_on_busiest(gemm.usual(gemm.tile_count(tile)), target)),
        resident(std::clamp<double>(tiles, 1, residence.blocks_per_sm)) {}

  /// For the whole kernel, if the steps of one tile take `cycles`.
  [[nodiscard]] double microseconds(const Gemm& gemm, const Tile& tile, double cycles,
                                    const Target& target) const {
    const double ends = (cost::load_latency + 200 + tile.rows * tile.columns / 16.0) / resident;
    const double busy = tiles * (cycles + ends) - cost::load_latency / 2;
    return cost::microseconds(cost::overlapped(busy, cost::memory_cycles(gemm.bytes_moved(), target)));
  }
};

}  // namespace camshaft::cuda
