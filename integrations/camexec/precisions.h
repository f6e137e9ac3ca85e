#pragma once

#include <span>
#include <vector>

#include "camshaft/outline.h"
#include "settings.h"

namespace camshaft::camexec {

/// trtexec's flags each permit a precision. This takes the fastest of them, with its calibration and with the
/// exceptions for layers.
void set_precisions(Options& options, const Settings& settings);

/// Scripts name layers that only work out shapes or constants too, which the library would take for a
/// mistake.
void drop_idle_layers(std::vector<LayerPrecision>& layers, std::span<const NodeOutline> nodes);

}  // namespace camshaft::camexec
