#pragma once

#include "ir/op.h"

namespace camshaft::ops {

/// `softmax(queries x keys) x values`, with no tensor of scores. The inputs are `[batch..., queries, width]`,
/// `[batch..., width, keys]` and `[batch..., keys, columns]`, then whatever the expressions load. A batch
/// axis of any may be the constant 1.
///
/// The three are rounded to `operands`, and a tactic may round the softmax's weights too.
struct Attention {
  static constexpr std::string_view name = "Attention";
  static constexpr int own_inputs = 3;
  /// For `width` and `columns`, which are constants. A thread keeps its share of a row in registers.
  static constexpr int64_t widest = 128;

  /// Which rows of weights are zero where a plain softmax would give NaN.
  enum class Zeroes : uint8_t { none, hidden, undefined };

  /// From `Expr::result()`, the product of a query and a key, at `[batch..., query, key]`.
  Expr score = Expr::result();
  Zeroes zeroes = Zeroes::none;
  /// Gives the output element from `Expr::result()`, the weighted sum.
  Expr epilogue = Expr::result();
  /// A GPU takes only f16.
  DType operands = DType::f16;

  [[nodiscard]] TensorType infer(std::span<const TensorType> inputs) const;
  void reference(const Evaluation& call) const;
  [[nodiscard]] std::string str() const;
  std::vector<Expr*> expressions() { return {&score, &epilogue}; }

  /// The softmax of `scores` along the last axis of `shape`.
  static Nest weights(Shape shape, const Expr& scores, Zeroes zeroes);
};

}  // namespace camshaft::ops
