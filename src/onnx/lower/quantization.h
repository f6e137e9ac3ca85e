// Quantising and dequantising, for the operators that do either on the way.
#pragma once

#include "onnx/site.h"

namespace camshaft::onnx {

/// The scales and zero points of a tensor's codes, which repeat along its axes as NumPy would have it. Either
/// may be null.
struct GridValues {
  Value* scale = nullptr;
  Value* zero = nullptr;

  /// Inputs `index` and `index + 1`.
  static GridValues of(Site& site, size_t index) {
    return {site.input(index), site.optional_input(index + 1)};
  }
  /// With each list laid along the axis that has `after` more behind it.
  [[nodiscard]] GridValues along(Site& site, int after) const;
};

/// `(codes - zero) * scale` as `dtype`.
Value* dequantized(Site& site, Value* codes, const GridValues& grid, DType dtype = DType::f32);
/// The nearest codes to `x`. They have the zero point's type, or `fallback` if there is none.
Value* quantized(Site& site, Value* x, const GridValues& grid, DType fallback = DType::u8);
/// An i32 bias, whose scale is the product of the factors'. Null gives null.
Value* dequantized_bias(Site& site, Value* bias, Value* left_scale, Value* right_scale);

}  // namespace camshaft::onnx
