// The main loop that convolution and matrix product share. It deals in words, and leaves their meaning to the
// multiplier and the epilogue.
#pragma once

#include "cpu/epilogue.h"
#include "cpu/patches.h"
#include "cpu/simd.h"
#include "cpu/staged.h"

namespace camshaft::cpu {

/// How a product's columns are cut into panels, each as wide as a tile of sums in registers.
class Panels {
 public:
  /// Chooses the width that wastes least on this many columns.
  explicit Panels(int64_t columns, const simd::Multiplier& multiplier = simd::products().floats);

  [[nodiscard]] const simd::Multiplier& multiplier() const { return *multiplier_; }
  [[nodiscard]] int64_t width() const { return full_->columns; }
  /// Of a full tile.
  [[nodiscard]] int64_t tile_rows() const { return full_->rows; }
  /// The smallest kernel that covers a tile.
  [[nodiscard]] const simd::TileKernel& kernel_for(TileSize size) const;
  /// For each row and each word of depth.
  [[nodiscard]] double cycles(int64_t columns) const;

 private:
  const simd::Multiplier* multiplier_;
  const simd::TileKernel* full_ = nullptr;
};

/// Rows that are multiplied by weights of their own: a group of a convolution, or one matrix of a batch.
struct ProductPart {
  int64_t first_row = 0;
  int64_t first_column = 0;  // In the output.
  int64_t input_offset = 0;
  int64_t matrix = 0;  // Which of the packed weights.
  int64_t bias = 0;    // Which of the packed biases.
};

/// A product at known sizes. Its depth runs over taps, and within each over channels.
struct ProductGeometry {
  Patches patches;
  std::vector<ProductPart> parts;
  int64_t rows = 0;  // Of each part.
  int64_t columns = 0;
  int64_t channels = 0;
  int64_t channel_step = 0;
};

/// Whether the loop adds 128 to each byte of this input, because the multiplier wants them unsigned. The bias
/// must take that back.
inline bool adds_128(DType input, const simd::Multiplier& multiplier) {
  return input == DType::i8 && multiplier.factor == DType::u8;
}

struct ProductOperands {
  Staged input;
  Staged weights;  // Words: [matrices..., panels, depth..., width]
  Staged bias;     // [biases, panels, width]
  EpilogueProblem epilogue;

  [[nodiscard]] size_t weight_bytes() const {
    return input.weight_bytes() + weights.weight_bytes() + bias.weight_bytes() + constant_bytes(epilogue.map);
  }
};

Launch launch_product(const ProductOperands& operands, ProductGeometry geometry, const Panels& panels,
                      const Sizes& sizes, int threads);

}  // namespace camshaft::cpu
