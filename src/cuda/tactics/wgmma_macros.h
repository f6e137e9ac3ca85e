#pragma once

#include <string>

#include "camshaft/tensor.h"

namespace camshaft::cuda {

/// Those that share a `wgmma`.
constexpr int group_threads = 128;
/// The depth of one instruction.
constexpr int slice_bytes = 32;

/// The two macros that the `wgmma` of kernels/intrinsics_sm90.cuh needs.
std::string wgmma_macros(DType left, DType right, int columns);
/// Those of its `wgmma_by_rows`.
std::string wgmma_by_rows_macros(int columns);

}  // namespace camshaft::cuda
