#pragma once

#include "camshaft/engine.h"
#include "onnx/source.h"

namespace camshaft::engine {

/// `run_reference_data` for a model that has been read.
Data reference_outputs(const onnx::Source& source, const Data& inputs, const Options& options);

}  // namespace camshaft::engine
