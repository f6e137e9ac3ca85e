#pragma once

#include "camshaft/port_types.h"
#include "onnx/source.h"

namespace camshaft::onnx {

/// The model with casts at the inputs and outputs in `types`. They follow the other nodes, which so keep the
/// names that their positions give them.
Source retyped(const Source& source, const PortTypes& types);

}  // namespace camshaft::onnx
