// Reads what the steps were seen to do.
#pragma once

#include "camshaft/dataflow.h"
#include "camshaft/faults.h"
#include "engine/faults/stepping.h"
#include "engine/faults/workshop.h"

namespace camshaft::engine {

/// Patterns for the nodes that might be set to FP32.
using Remedy = std::vector<std::string>;

struct Finding {
  std::optional<Suspect> suspect;
  std::vector<Remedy> remedies;  // The mildest first.
  std::vector<std::string> notes;
  std::vector<std::optional<double>> step_errors;
  size_t unseen = 0;  // Of a departure, the steps before it that could not be compared.
};

/// Finds the first step that departs from the reference among those that lead to the failed outputs.
Finding first_departure(const Engine& engine, const Dataflow& flow, const Stepping& stepping,
                        const Verdict& verdict);
/// Finds the step in which the outputs' NaNs begin or, if they have none, their infinities.
Finding first_special(const Engine& engine, const Dataflow& flow, const Stepping& stepping);

}  // namespace camshaft::engine
