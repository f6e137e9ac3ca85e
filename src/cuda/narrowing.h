// Expressions compute integers in 64 bits, which a GPU does slowly. Those over narrow tensors need only 32.
#pragma once

#include "cuda/kernel.h"

namespace camshaft::cuda {

/// The same values, with a cast to i32 around each integer operation that provably fits. The compiler then
/// drops the upper halves. `expr` is the problem's epilogue, or part of its nest.
Expr with_narrow_integers(const Problem& problem, const Expr& expr);

/// Whether statistic `number` of the problem's nest is a sum of integers that provably fits 32 bits.
bool is_narrow_sum(const Problem& problem, int number);

}  // namespace camshaft::cuda
