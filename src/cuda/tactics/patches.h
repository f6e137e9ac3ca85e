// Tiles that are rectangles of a picture, as kernels/patches.cuh sees them.
#pragma once

#include "cuda/tactics/gemm.h"

namespace camshaft::cuda {

/// A tile is made of strips that are so many pixels wide.
constexpr int strip_width = 8;

/// The input that a tile needs. A stride deals its columns out to as many planes.
struct Patch {
  int lines, pitch, planes;

  Patch(const Tile& tile, const Plane& plane)
      : lines(static_cast<int>((tile.rows / tile.width - 1) * plane.y.stride + plane.y.span())),
        pitch(static_cast<int>(tile.width + (plane.x.span() - 1) / plane.x.stride)),
        planes(static_cast<int>(plane.x.stride)) {}

  [[nodiscard]] int pixels() const { return planes * lines * pitch; }
};

/// Of the rectangles that `strips` equal strips make of a tile's rows, the width of one that takes the fewest
/// tiles, and then the least halo.
int best_width(const Gemm& gemm, int rows, int strips);

/// Gives a kernel what kernels/patches.cuh reads beyond kernels/product.cuh.
void write_rectangles(KernelWriter& writer, const Gemm& gemm, const Tile& tile);

/// As `offer_for_gemm`, for a convolution whose windows overlap and are of a modest size.
Offers offer_for_patches(const Problem& problem, const std::string& objection,
                         const std::function<Offers(const Gemm&)>& offer);

}  // namespace camshaft::cuda
