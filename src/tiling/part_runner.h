#pragma once

#include <memory>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/conveyor.h"
#include "tiling/partition.h"

namespace camshaft::tiling {

struct Arena {
  std::byte* start = nullptr;
  Memory memory = Memory::host;
  std::span<const size_t> held;  // The offsets of the tensors between parts.
};

/// Takes one part through its tiles. Repeating a run allocates nothing.
class PartRunner {
 public:
  /// All that it refers to must outlive it.
  PartRunner(const Part& part, std::unique_ptr<plan::Runner> runner, plan::Transport& transport,
             plan::Conveyor& conveyor);

  void enqueue(const plan::Run& run, const Arena& arena, const ArenaMap::Zone& zone, Stream stream,
               int64_t most_tiles = Interval::unbounded);
  void synchronize() { runner_->synchronize(); }
  /// The milliseconds of each step over all the tiles, judged by the last one that ran.
  std::vector<double> profile();

 private:
  /// A passage in this run.
  struct Lane {
    const Passage* passage = nullptr;
    bool is_input = false;
    plan::BoxCopy first_crop;  // From the whole tensor into a slot at address 0.
    plan::BoxCopy::Counts whole = {};
    std::vector<std::byte*> slots;  // None if the plan works on the tensor where it lies.
  };

  void open(Lane& lane, const plan::Run& run, const Arena& arena, std::span<const size_t> slots) const;
  /// The number of a tile along one sweep.
  [[nodiscard]] int64_t place_of(int64_t tile, size_t sweep) const;
  /// From the whole tensor into the tile's slot.
  [[nodiscard]] plan::BoxCopy crop_of(const Lane& lane, int64_t tile) const;
  void fetch(int64_t tile);
  void compute(int64_t tile, Stream stream);
  void deliver(int64_t tile);

  const Part& part_;
  std::unique_ptr<plan::Runner> runner_;
  plan::Transport& transport_;
  plan::Conveyor& conveyor_;
  std::vector<Lane> lanes_;  // The inputs, then the outputs.
  std::vector<Sweep::Tiles> sweeps_;
  int64_t tile_count_ = 1;
  plan::Run run_;
};

}  // namespace camshaft::tiling
