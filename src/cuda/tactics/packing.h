// Puts weights in the order in which kernels read them. A panel is one tile's columns over the whole depth.
#pragma once

#include "cuda/tactics/gemm.h"

namespace camshaft::cuda {

/// The column of a tile that the `slot`-th of a tensor-core fragment stands for. See kernels/fragments.cuh.
int column_in_slot(int slot, int lanes);

enum class DepthOrder : uint8_t {
  by_tap,
  overlapping,  ///< The same, but the channels of each tap's last unit lie at its end.
  by_channels,  ///< Every tap's first step, then every tap's second. The unit must be the tile's depth.
};

/// `[panel][step][slot][depth]`, each step's tile swizzled as it will lie in shared memory.
Tensor pack_for_tensor_cores(const Gemm& gemm, const Tile& tile, int tap_unit, int lanes,
                             DepthOrder order = DepthOrder::by_tap);

/// `[panel][depth][column]` in the type of the sums, rounded to the product's operand type.
Tensor pack_for_plain(const Gemm& gemm, const Tile& tile, int tap_unit);

/// With each group's padded to a multiple of `unit`.
Tensor padded_bias(const Tensor& bias, DType dtype, int64_t groups, int unit);
/// Defines `kHasBias` and `args.bias`, which is so padded and in the type of the sums.
void write_bias(KernelWriter& writer, const ops::Product& product, int64_t groups, int unit);

}  // namespace camshaft::cuda
