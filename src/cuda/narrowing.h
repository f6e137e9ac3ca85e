// Expressions compute integers in 64 bits, which a GPU does slowly. Those over narrow tensors need only 32.
#pragma once

#include "cuda/kernel.h"

namespace camshaft::cuda {

/// The problem's epilogue, with a cast to i32 around each integer operation that provably fits. The compiler
/// then drops the upper halves.
Expr with_narrow_integers(const Problem& problem, const Expr& epilogue);

/// The problem's nest in the same form.
struct NarrowNest {
  Nest nest;
  /// For each statistic, the type that holds it and its value over no elements.
  std::vector<DType> types;
  std::vector<Scalar> identities;

  explicit NarrowNest(const Problem& problem);
};

}  // namespace camshaft::cuda
