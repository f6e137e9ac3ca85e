#pragma once

#include "plan/problem.h"

namespace camshaft::plan {

/// `operand`'s elements in the order of its memory, under as few axes as reach them all: at least one. For
/// work that does not care where an element stands.
inline Operand in_longest_runs(const Operand& operand, const Sizes& sizes) {
  Shape shape;
  Shape strides;
  for (const int axis : operand.order(sizes)) {
    const Dim& size = operand.shape()[axis];
    const Dim& stride = operand.strides[axis];
    if (size == 1) continue;
    if (!shape.empty() && strides.back() == stride * size) {
      shape.back() = shape.back() * size;
      strides.back() = stride;
    } else {
      shape.push_back(size);
      strides.push_back(stride);
    }
  }
  if (shape.empty()) shape = strides = {1};
  return {{operand.dtype(), shape}, strides, operand.alignment};
}

}  // namespace camshaft::plan
