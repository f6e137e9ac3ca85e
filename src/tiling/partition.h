// How a graph runs in parts and tiles, as plain data: an engine file stores this.
//
// A tile is the same network on a crop. Crops lie inside their tensors, so where one touches a border the
// padding is the model's own, and elsewhere the padding spoils a margin, which is thrown away. Crops move in
// whole *periods*, each a multiple of every stride, so all the tiles of a part run the same kernels.
#pragma once

#include <vector>

#include "plan/program.h"

namespace camshaft::tiling {

/// How a tensor's crop moves in one direction: `rate` positions along `axis` for each period.
struct Motion {
  int axis = -1;
  int64_t rate = 0;

  [[nodiscard]] bool moves() const { return rate > 0; }
  void fields(auto& archive) { archive(axis, rate); }
};

/// The tiles along one direction, counted in periods.
struct Sweep {
  /// At particular sizes. Tile k keeps `kept` periods from `k * kept`.
  struct Tiles {
    int64_t count = 1;
    int64_t kept = 0;
    int64_t length = 0;  // Of a crop.
    int64_t cut = 0;     // How much shorter that is than the whole.
    int64_t lead = 0;

    /// Where a crop starts.
    [[nodiscard]] int64_t shift(int64_t tile) const;
  };

  Dim periods;
  int64_t lead = 0;  // The margins that are spoiled.
  int64_t trail = 0;
  int64_t most_kept = 1;

  [[nodiscard]] Tiles at(const Sizes& sizes) const;
  void fields(auto& archive) { archive(periods, lead, trail, most_kept); }
};

/// An input or output of a part: all or a crop of a dense tensor.
struct Passage {
  plan::Buffer::Role role = plan::Buffer::Role::activation;
  int number = 0;  // Among the model's inputs, its outputs, or `Partition::held`.
  TensorType type;
  std::vector<Motion> motions;  // One for each sweep.
  /// Places in the arena for its copies. Tiles take turns in them. One that is not cropped needs a copy only
  /// if the caller's memory is out of the device's reach.
  int slots = 0;

  [[nodiscard]] bool is_cropped() const;
  void fields(auto& archive) { archive(role, number, type.dtype, type.shape, motions, slots); }
};

/// Consecutive nodes, with a plan of their own. That has the model's symbols, and then for each sweep the
/// shift and the length of the crop.
struct Part {
  std::vector<Sweep> sweeps;  // None if it runs whole.
  std::vector<Passage> inputs;
  std::vector<Passage> outputs;
  uint64_t arena_bytes = 0;  // What its runner borrows.

  /// The shape of a passage's crop.
  [[nodiscard]] std::vector<int64_t> crop_of(const Passage& passage, const Sizes& sizes) const;
  void fields(auto& archive) { archive(sweeps, inputs, outputs, arena_bytes); }
};

/// Where everything lies in the one arena that the parts share.
struct ArenaMap {
  struct Zone {
    std::vector<std::vector<size_t>> slots;  // By passage, the inputs first.
    size_t arena = 0;
  };

  std::vector<size_t> held;
  std::vector<Zone> zones;  // By part.
  size_t bytes = 0;
};

struct Partition {
  std::vector<Part> parts;         // None for a graph that is one plan.
  std::vector<plan::Buffer> held;  // The tensors between parts. Their lives are counted in parts.
  uint64_t pinned_bytes = 0;       // For tiles on their way between the host and a GPU.

  [[nodiscard]] size_t plan_count() const { return std::max<size_t>(parts.size(), 1); }
  [[nodiscard]] ArenaMap map_arena(const Sizes& sizes) const;
  void fields(auto& archive) { archive(parts, held, pinned_bytes); }
};

/// As those in plan/consistency.h do.
void check_stored(const Partition& partition, const Signature& signature);

}  // namespace camshaft::tiling
