// What the tactics for products on Hopper share: see kernels/crew.cuh.
#pragma once

#include <functional>
#include <optional>

#include "cuda/tactics/gemm.h"
#include "cuda/tactics/wgmma_macros.h"

namespace camshaft::cuda {

constexpr int deepest_ring = 12;

/// How a block's groups of four warps divide its work.
struct Crew {
  int rows;
  int groups;
  bool take_turns;
  int blocks_per_sm;
};

/// A tile and those who work on it. A tactic adds how the factors get into shared memory.
struct CrewConfig {
  Tile tile;
  Crew crew;
  int row_bytes;  // The depth of a step.
  int split = 1;
  int tables = 0;
  int lanes = 0;
  int64_t block_steps = 0;  // For each tile, at the usual sizes.
  bool persistent = false;
  bool fetch_early = false;
  bool moves_registers = false;  // The groups take most of those of a whole further one, which feeds them.

  /// Fills in what follows from the first four, for a tile that takes `steps`. False if it does not fit or is
  /// pointless.
  bool complete(const Gemm& gemm, int64_t steps, const Target& target);

  /// The shared memory that it takes beside the factors.
  [[nodiscard]] int own_bytes() const;
  /// How many tiles the busiest multiprocessor takes, and how many of them at once.
  [[nodiscard]] double tiles_on_busiest(const Gemm& gemm, const Target& target) const;
  [[nodiscard]] double resident(const Gemm& gemm, const Target& target) const;
  /// The cycles that the tensor cores take for one tap of an average step.
  [[nodiscard]] double multiply_cycles(const Gemm& gemm) const;
  /// In microseconds, if a tile's steps take so many cycles.
  [[nodiscard]] double estimate(double main_loop, const Gemm& gemm, const Target& target) const;
  [[nodiscard]] std::string str(std::string_view stages) const;

  /// Gives a kernel all that kernels/crew.cuh and kernels/product.cuh read, but for the factors.
  void write(KernelWriter& writer, const Gemm& gemm) const;
  [[nodiscard]] Kernel finish(KernelWriter writer, const Gemm& gemm, int shared_bytes,
                              int multiprocessors) const;

 private:
  [[nodiscard]] int consumers() const { return crew.groups * group_threads; }
  [[nodiscard]] int threads() const { return consumers() + (moves_registers ? group_threads : 64); }
  [[nodiscard]] int sums_per_thread() const;
  [[nodiscard]] int registers_at_launch() const;
  [[nodiscard]] int registers() const;
};

/// Why `wgmma` cannot multiply these factors, if it cannot.
std::optional<plan::Decline> wgmma_objection(const Gemm& gemm, const Target& target);

/// Visits each choice of tile, crew and split whose depth in elements `suits`. None is complete yet.
void for_each_crew(const Gemm& gemm, const std::function<bool(int depth)>& suits,
                   const std::function<void(const CrewConfig&)>& visit);

/// The input of a convolution that gathers, as the copy engine sees it. It is yet to be given a box.
TensorMapLayout picture_map(const Gemm& gemm);

}  // namespace camshaft::cuda
