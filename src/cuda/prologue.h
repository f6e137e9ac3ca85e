#pragma once

#include "cuda/epilogue.h"

namespace camshaft::cuda {

/// Defines a function that applies an `ops::Conv::prologue` to the `run`th eight channels of a row's input,
/// in place. Channels beyond the last become zero.
///
///     void prologue(args, row, run, f16* place);
void write_prologue(KernelWriter& writer, const Expr& prologue, const OutputSpace& space);

}  // namespace camshaft::cuda
