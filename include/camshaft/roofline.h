// How near each step comes to what the device can do.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// The most that a device can do, in theory.
struct Peaks {
  /// For products, by the name of a precision. A multiply and an add count as two.
  std::map<std::string, double, std::less<>> flop_per_second;
  double bytes_per_second = 0;  ///< To and from the device's memory; 0 if it is not known.
};

/// One step's time and work, over all the times that it ran.
struct StepCost {
  double ms = 0;
  /// The multiplies and adds of its products. This and `bytes` are unset if its sizes depend on the data.
  std::optional<double> flop;
  /// What it reads and writes, each element once.
  std::optional<double> bytes;
  /// The longer of its arithmetic and its traffic at the device's peaks. Unset if those are not known.
  std::optional<double> floor_ms;
};

struct Roofline {
  Peaks peaks;                  ///< Empty on the CPU.
  std::vector<StepCost> steps;  ///< One for each of `Engine::steps()`.
};

}  // namespace camshaft
#pragma GCC visibility pop
