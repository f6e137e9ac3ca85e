// What `bench --profile` prints.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "camshaft/roofline.h"

namespace camshaft::cli {

/// What follows from a step's cost. Each is unset where it means nothing.
struct Rates {
  explicit Rates(const StepCost& cost);

  std::optional<double> tflop_per_second;
  std::optional<double> gb_per_second;
  std::optional<double> over_floor;
};

/// The first of a step's nodes, and how many others it has.
std::string name_briefly(const std::vector<std::string>& nodes);

void print_profile(const std::vector<StepInfo>& steps, const Roofline& roofline);

}  // namespace camshaft::cli
