// Convolution and matrix product as the one problem that kernels/product.cuh describes.
#pragma once

#include <optional>
#include <variant>

#include "cuda/epilogue.h"
#include "cuda/tactics/plane.h"
#include "ops/product.h"

namespace camshaft::cuda {

struct Tile {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int width = 0;  // If set, the rows are a rectangle of one picture, so many pixels wide.
};

/// Two batch axes are enough for attention's batch and heads; more are merged or declined.
struct BatchPair {
  Dim outer;
  Dim inner;
};

struct Gemm {
  const Problem* problem = nullptr;
  ops::Product product;
  EpilogueLoads loads;
  OutputSpace output;
  Dim channels;  // The depth of one tap.
  BatchPair batches = {1, 1};
  bool grouped = false;  // Each inner batch has weights of its own.

  Plane plane;           // A plain matrix is one row of pixels.
  bool gathers = false;  // Otherwise row r starts at `r * plane.x_stride`.
  BatchPair left_strides;

  /// The right factor is constant and gets packed; otherwise it is read through these strides.
  bool packed = false;
  BatchPair right_strides;
  Dim right_column_stride;
  Dim right_depth_stride;

  std::optional<Expr> prologue;

  [[nodiscard]] const Operand& left() const { return problem->inputs[0]; }
  [[nodiscard]] const Operand& right() const { return problem->inputs[1]; }
  /// How tensor cores read the right factor, and the bytes of either.
  [[nodiscard]] DType right_type() const {
    return is_float(product.operands) ? product.operands : right().dtype();
  }
  [[nodiscard]] int factor_bytes() const { return static_cast<int>(size_of(right_type())); }
  [[nodiscard]] int64_t usual(const Dim& size) const { return problem->at_usual(size); }

  [[nodiscard]] Dim row_tiles(const Tile& tile) const;
  [[nodiscard]] Dim tile_count(const Tile& tile) const;
  /// With each tap's channels rounded up to a multiple of `tap_unit`.
  [[nodiscard]] Dim step_count(const Tile& tile, int tap_unit) const;
  /// Whether the left factor can be read `bytes` at a time along its channels.
  [[nodiscard]] bool left_is_aligned(int bytes) const;
  /// Why tensor cores cannot take it, if they cannot.
  [[nodiscard]] std::optional<plan::Decline> tensor_core_objection(const Target& target) const;
  /// How many neighbouring columns a thread of a tensor-core kernel finishes, when its warp has this many.
  [[nodiscard]] int lanes_for(int warp_columns) const;
  /// Of its output and of the inputs that are not constant.
  [[nodiscard]] double bytes_moved() const;

  /// Gives a kernel everything that kernels/product.cuh reads, the bias, the epilogue, `Left` and `Right`.
  void write(KernelWriter& writer, const Tile& tile, int tap_unit, int lanes) const;
};

/// Whether the target's tensor cores multiply a product's kind of factors.
bool suits_tensor_cores(const ops::Product& product, const Target& target);

/// Whether it multiplies bytes, into sums that 32 bits hold.
bool multiplies_bytes(const Problem& problem);

/// The problem as a `Gemm` and the offers that `offer` makes for it. No answer if it is another primitive.
Offers offer_for_gemm(const Problem& problem, const std::string& objection,
                      const std::function<Offers(const Gemm&)>& offer, bool takes_prologue = false);

}  // namespace camshaft::cuda
