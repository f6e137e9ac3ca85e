#pragma once

#include "onnx/source.h"
#include "video/input.h"

namespace camshaft::video {

/// `options` with the config's shapes, precision and calibration. INT8 that has no scales to go by becomes
/// FP16, with a warning.
Options build_options(const Config& config, const NetworkInput& input, const onnx::Source& model,
                      Options options);

}  // namespace camshaft::video
