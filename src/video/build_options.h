// What a config asks of a build.
#pragma once

#include "onnx/source.h"
#include "video/input.h"

namespace camshaft::video {

struct BuildOptions {
  Options options;
  std::string missing_scales;  // A warning, if they ask for INT8 and have no scales to go by.
};

/// `options` with the config's shapes, precision and calibration.
BuildOptions build_options(const Config& config, const NetworkInput& input, const onnx::Source& model,
                           Options options);

Options with_fp16_for_int8(Options options);

/// Throws, naming the key, if `layer-device-precision` has a layer that the model lacks.
void check_layer_names(const Config& config, const onnx::Source& model, const Options& options);

}  // namespace camshaft::video
