#pragma once

#include "engine/faults/evidence.h"
#include "engine/faults/workshop.h"

namespace camshaft::engine {

/// Builds the model with ever costlier options, until it passes. `finding` has a suspect.
std::optional<Cure> find_cure(const Workshop& workshop, const Case& test, const Finding& finding);

}  // namespace camshaft::engine
