#pragma once

#include <optional>

#include "ops/product.h"
#include "ops/window.h"

namespace camshaft::ops {

/// Convolves `[batch, channels, spatial...]` with weights `[filters, channels / groups, taps...]`.
struct Conv {
  static constexpr std::string_view name = "Conv";
  Window window;
  int64_t groups = 1;
  Product product;
  /// For a GPU, with one group: each place of the window gives so many neighbouring pixels along each axis,
  /// as in a transposed convolution. The filters are then `[phases..., channels]`. An axis with several has
  /// no stride.
  Shape phases;
  /// For a GPU, with one group and a pointwise window: what is multiplied in the place of `Expr::result()`,
  /// an element of the input. Its loops are those of the nest, whose last counts the input's channels.
  std::optional<Expr> prologue;

  [[nodiscard]] TensorType infer(std::span<const TensorType> inputs) const;
  [[nodiscard]] Nest nest(std::span<const TensorType> inputs) const;
  void reference(const Evaluation& call) const;
  [[nodiscard]] std::string str() const;
  std::vector<Expr*> expressions();

  /// Whether it only multiplies each pixel's channels by one matrix.
  [[nodiscard]] bool is_pointwise() const;
  /// The image, the filter and the window's place behind each element of an output of this shape.
  [[nodiscard]] Indices origins_of(const Shape& output) const;
};

}  // namespace camshaft::ops
