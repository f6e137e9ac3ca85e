// Watches an engine's own plan. Making tensors outputs instead would change what fuses and what stays FP32.
#pragma once

#include "camshaft/faults.h"
#include "engine/faults/expectations.h"

namespace camshaft::engine {

/// How many of a tensor's values are not finite.
struct Specials {
  int64_t nans = 0;
  int64_t infinities = 0;

  static Specials in(const Datum& datum);
  [[nodiscard]] bool any() const { return nans + infinities > 0; }
};

/// What a step stored.
struct Sighting {
  DType dtype = DType::f32;
  int64_t size = 0;
  Specials specials;
  std::optional<Expectations::Match> match;
};

struct Stepping {
  std::vector<Sighting> steps;
  Data outputs;
  Data reference;  // Its outputs.
};

/// What the steps are compared with.
enum class Beside : uint8_t { nothing, reference };

[[nodiscard]] bool is_tiled(const Engine& engine);

/// Nothing unless the engine is one untiled graph, and the passes still make the same steps of its model.
std::optional<Stepping> step_through(const Engine& engine, const Case& test, Beside beside,
                                     const Options& options);

}  // namespace camshaft::engine
