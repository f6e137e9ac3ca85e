// A depthwise filter or a pool as kernels/sliding.cuh sees it.
#pragma once

#include <optional>

#include "cuda/epilogue.h"
#include "cuda/tactics/plane.h"

namespace camshaft::cuda {

/// The window slides over the problem's first input. Any weights are the second, and any bias the third.
struct Sliding {
  const Problem* problem;
  Plane plane;
  Reduction reduction;
  Expr epilogue;
  std::optional<ops::Product> product;  // For a convolution.
  EpilogueLoads loads = EpilogueLoads::of(*problem, epilogue);

  [[nodiscard]] const Operand& input() const { return problem->inputs[0]; }
  [[nodiscard]] DType weight_type() const {
    return product && !is_float(product->operands) ? problem->inputs[1].dtype() : input().dtype();
  }
  /// Types of one byte have no infinity, so a maximum pads with the least value.
  [[nodiscard]] bool pads_with_a_limit() const {
    return reduction != Reduction::sum && size_of(input().dtype()) == 1;
  }
  [[nodiscard]] Scalar neutral() const;
  [[nodiscard]] const Dim& channels() const { return problem->output.shape()[1]; }
};

/// One thread's share of the output.
struct SlidingTile {
  int height, width, lanes;
  bool slides = true;       // Else it loops over the window's lines.
  int line_allowance = 48;  // The registers for lines of the input.

  [[nodiscard]] int64_t span_y(const Plane& plane) const {
    return (height - 1) * plane.y.stride + plane.y.span();
  }
  [[nodiscard]] int64_t span_x(const Plane& plane) const {
    return (width - 1) * plane.x.stride + plane.x.span();
  }
  /// Multiplications or comparisons.
  [[nodiscard]] int64_t operations(const Plane& plane) const { return plane.taps() * height * width * lanes; }
  [[nodiscard]] double instructions(const Sliding& sliding) const;
  /// Beside those for addresses and the like.
  [[nodiscard]] int64_t registers(const Sliding& sliding) const;
  [[nodiscard]] std::string str() const;

  /// Gives a kernel all that kernels/sliding.cuh reads.
  void write(KernelWriter& writer, const Sliding& sliding) const;

 private:
  [[nodiscard]] int64_t line_registers(const Sliding& sliding) const;
  [[nodiscard]] int64_t lines_ahead(const Sliding& sliding) const;
};

}  // namespace camshaft::cuda
