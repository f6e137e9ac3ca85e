// Builds variations of an engine, and judges them.
#pragma once

#include "camshaft/faults.h"
#include "engine/engine_file.h"
#include "engine/faults/gravity.h"

namespace camshaft::engine {

/// How the outputs of one run compare with those expected.
struct Verdict {
  std::vector<size_t> failed;       // Among the engine's outputs.
  Gravity gravity = Gravity::none;  // The worst.
  double error = 0;                 // The largest.
  std::string fault;                // Of the first output that fails.

  [[nodiscard]] bool passed() const { return failed.empty(); }
};

Verdict judge(const Engine& engine, const Data& outputs, const Data& expected,
              std::optional<double> tolerance);

/// Those of `overrides` that name a node of one of the engine's steps. A build refuses any that names none.
std::vector<LayerPrecision> overrides_in_effect(std::vector<LayerPrecision> overrides, const Engine& engine);

class Workshop {
 public:
  Workshop(Engine engine, const Options& options);

  /// The one that is being examined.
  [[nodiscard]] const Engine& engine() const { return engine_; }
  [[nodiscard]] const Origin& origin() const;
  /// For work on the engine's device that logs nothing.
  [[nodiscard]] const Options& options() const { return options_; }

  struct Attempt {
    Engine engine;
    Verdict verdict;
  };
  /// Compiles for the engine's device, with the recipe as it stands, and runs. All the while it reports
  /// `progress`.
  [[nodiscard]] Attempt build_and_judge(Origin origin, const Case& test, const Progress& progress) const;
  /// The same, or nothing if that variation cannot be built or run.
  [[nodiscard]] std::optional<Attempt> attempt(Origin origin, const Case& test,
                                               const Progress& progress) const;

 private:
  Engine engine_;
  Options options_;
  Reporter reporter_;
};

}  // namespace camshaft::engine
