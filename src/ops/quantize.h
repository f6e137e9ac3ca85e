// Conversions between real numbers and the codes that stand for them. They are Maps that the passes can
// recognise, and `passes::lower_quantization` leaves none behind.
#pragma once

#include "ir/op.h"

namespace camshaft::ops {

/// A code stands for `(code - zero) * scale`. Both may vary with the position, and load the inputs after the
/// first.
struct Grid {
  Expr scale = Dim(1);
  Expr zero = Dim(0);

  [[nodiscard]] bool has_zero() const;
  /// Bit k is set if it varies along axis k.
  [[nodiscard]] uint64_t index_mask() const { return scale.index_mask() | zero.index_mask(); }
  [[nodiscard]] Grid at(std::span<const Dim> indices) const { return {scale.at(indices), zero.at(indices)}; }
  [[nodiscard]] std::string str() const { return fmt::format("scale {{{}}} zero {{{}}}", scale, zero); }
};

/// The nearest code to each element of its first input.
struct Quantize {
  static constexpr std::string_view name = "Quantize";
  DType dtype = DType::i8;
  Grid grid;
  DType precision = DType::f32;  // What the division is rounded to.
  bool saturates = true;         // Otherwise a small float overflows to infinity or NaN.

  [[nodiscard]] TensorType infer(std::span<const TensorType> inputs) const;
  [[nodiscard]] Nest nest(std::span<const TensorType> inputs) const;
  void reference(const Evaluation& call) const;
  [[nodiscard]] std::string str() const;
  std::vector<Expr*> expressions() { return {&grid.scale, &grid.zero}; }
};

/// What each code of its first input stands for. As an integer `dtype`, with a scale of 1, that is the code
/// less its zero point.
struct Dequantize {
  static constexpr std::string_view name = "Dequantize";
  DType dtype = DType::f32;
  Grid grid;

  [[nodiscard]] TensorType infer(std::span<const TensorType> inputs) const;
  [[nodiscard]] Nest nest(std::span<const TensorType> inputs) const;
  void reference(const Evaluation& call) const;
  [[nodiscard]] std::string str() const { return fmt::format("{} {}", dtype, grid); }
  std::vector<Expr*> expressions() { return {&grid.scale, &grid.zero}; }
};

}  // namespace camshaft::ops
