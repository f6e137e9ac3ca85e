// From Quantize and Dequantize to steps that work on 8-bit tensors.
#pragma once

#include "base/reporter.h"
#include "ir/graph.h"

namespace camshaft::passes {

/// Has each product of dequantised factors multiply their codes, keeps codes as they are through whatever
/// only moves them, and turns the conversions that remain into Maps. A product that stays in float gets a
/// note that says why. `has_fp8` is whether the device multiplies in FP8.
void lower_quantization(Graph& graph, bool has_fp8, const Reporter& reporter);

/// After fusion: gathers the scales and shifts of each 8-bit step into as few as will do, and loads them from
/// constants, so that layers which differ only in their scales share a kernel.
void fold_requantization(Graph& graph);

}  // namespace camshaft::passes
