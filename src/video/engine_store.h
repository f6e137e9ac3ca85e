// Where a config's engine is kept, and whether it is still the right one.
#pragma once

#include "video/input.h"

namespace camshaft::video {

/// Loads the saved engine if it is current. Otherwise it logs why not, builds from `onnx-file` and saves.
Engine current_engine(const Config& config, const NetworkInput& input, Options options);

}  // namespace camshaft::video
