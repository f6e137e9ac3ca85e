// Finds the layers that lose too much in 8 bits, by building engines and running them on the calibration
// data.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "camshaft/engine.h"
#include "engine/recipe.h"

namespace camshaft::engine {

struct Trials {
  std::function<Engine(const Recipe&)> build;
  /// Hands over the batches, in the same order each time, for as long as `visit` returns true.
  std::function<void(const std::function<bool(const Tensors&)>& visit, std::string_view stage)>
      for_each_batch;
};

/// The layers to take out of 8 bits, the most sensitive first: as few as keep every output within
/// `recipe.max_error` of the FP32 engine's. `products` names the model's Conv and MatMul nodes. Throws if no
/// choice will do.
std::vector<std::string> find_layers_to_lift(const Recipe& recipe, const std::set<std::string>& products,
                                             const Trials& trials, const Reporter& reporter);

}  // namespace camshaft::engine
