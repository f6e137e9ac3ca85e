// The sizes of tile worth trying for one span, with estimates made from the graph alone.
#pragma once

#include <vector>

#include "tiling/direction.h"

namespace camshaft::tiling {

/// What the estimates need to know of the device and the model.
struct Setting {
  int slots = 1;              // For each cropped input and output: two let copies overlap kernels.
  bool copies_ports = false;  // The model's inputs and outputs may lie out of the device's reach.
  double weight_bytes = 0;

  [[nodiscard]] int slots_for(const Value& value, bool is_cropped) const {
    if (is_cropped) return slots;
    return copies_ports && is_port(value) ? 1 : 0;
  }
};

struct Rung {
  std::vector<int64_t> kept;  // `Sweep::most_kept`, by direction.
  double bytes = 0;           // All that the arena holds meanwhile.
  double cost = 0;            // Its time, as bytes moved.
};

/// From the whole span down to the smallest tiles that are of use.
std::vector<Rung> ladder_of(const Timeline& timeline, Span span, const Setting& setting);

/// The directions that `rung` cuts, with their tiles.
std::vector<Direction> directions_at(const Timeline& timeline, Span span, const Rung& rung);

}  // namespace camshaft::tiling
