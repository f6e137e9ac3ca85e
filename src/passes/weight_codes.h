#pragma once

#include "camshaft/tensor.h"

namespace camshaft::passes {

/// The scale at which `magnitude` is the largest code of `dtype`. Its reciprocal is finite.
float scale_to_reach(float magnitude, DType dtype);

struct CodedWeights {
  Tensor codes;
  Tensor scales;  // One for each filter. NaN if the filter is not finite.
};

/// Quantises to i8 or f8e4m3fn. `axis` runs over the filters: the first of a convolution's weights, or the
/// last of a matrix.
CodedWeights code_weights(const Tensor& weights, int axis, DType dtype);

}  // namespace camshaft::passes
