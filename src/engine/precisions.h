// What a device makes of the precisions that were asked for.
#pragma once

#include "engine/recipe.h"
#include "passes/scheme.h"
#include "plan/backend.h"

namespace camshaft::engine {

/// The precision that `device` works in when asked for `wanted`.
Precision precision_on(const plan::Device& device, Precision wanted);

passes::Scheme scheme_for(const Recipe& recipe, const plan::Device& device);

/// Says which precisions the device lacks: as a warning if `options` ask for them, and not only a saved
/// engine.
void announce_fallbacks(const Recipe& recipe, const Options& options, const plan::Device& device,
                        const Reporter& reporter);

}  // namespace camshaft::engine
