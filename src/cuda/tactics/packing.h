// Puts weights in the order in which kernels read them. A panel is one tile's columns over the whole depth.
#pragma once

#include "cuda/tactics/gemm.h"

namespace camshaft::cuda {

/// The column of a tile that the `slot`-th of a tensor-core fragment stands for. See kernels/fragments.cuh.
int column_in_slot(int slot, int lanes);

/// `[panel][step][slot][depth]`, each step's tile swizzled as it will lie in shared memory. With
/// `overlaps`, the channels of each tap's last unit lie at its end.
Tensor pack_for_tensor_cores(const Gemm& gemm, const Tile& tile, int tap_unit, int lanes,
                             bool overlaps = false);

/// `[panel][depth][column]` in the type of the sums, rounded to the product's operand type.
Tensor pack_for_plain(const Gemm& gemm, const Tile& tile, int tap_unit);

/// Defines `kHasBias` and `args.bias`, in the type of the sums, with each group's padded to a multiple of
/// `unit`.
void write_bias(KernelWriter& writer, const ops::Product& product, int64_t groups, int unit);

}  // namespace camshaft::cuda
