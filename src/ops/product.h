#pragma once

#include <string>
#include <vector>

#include "ir/op.h"

namespace camshaft::ops {

/// What convolution and matrix product share. Their inputs are the two factors, then the bias if there is
/// one, then whatever the epilogue loads.
struct Product {
  /// Both factors are rounded to this type before they are multiplied. Sums are in its arithmetic type.
  DType operands = DType::f32;
  /// One value for each filter or column, added to the sum.
  bool has_bias = false;
  /// Gives the output element from `Expr::result()`, the sum with its bias.
  Expr epilogue = Expr::result();
  /// The f32 factors lie in FP16's range, and a tactic may carry each as the sum of two halves.
  bool may_pair_halves = false;
  /// A tactic may round the f32 factors to TF32.
  bool may_use_tf32 = false;

  static Product of(DType dtype, bool has_bias = false) { return {dtype, has_bias, Expr::result(0, dtype)}; }

  [[nodiscard]] int own_inputs() const { return has_bias ? 3 : 2; }
  [[nodiscard]] bool has_epilogue() const { return epilogue.kind() != Expr::Kind::result; }
  [[nodiscard]] std::string str() const;

  /// Checks the element types and the bias, and gives the output's element type.
  [[nodiscard]] DType infer(std::span<const TensorType> inputs, const Dim& columns) const;
  /// The nest that sums `inputs[0][left] * inputs[1][right]` over `window`; `column` picks the bias.
  [[nodiscard]] Nest nest(Shape shape, Shape window, const Indices& left, const Indices& right,
                          const Dim& column) const;
  /// A factor as it is multiplied, widened to f64.
  [[nodiscard]] Tensor rounded(const Tensor& factor) const;
  /// Adds the bias to f64 `sums`, applies the epilogue and stores the output.
  void finish(const Tensor& sums, int column_axis, const Evaluation& call) const;

 private:
  [[nodiscard]] Expr body(const Expr& sum, const Dim& column) const;
};

}  // namespace camshaft::ops
