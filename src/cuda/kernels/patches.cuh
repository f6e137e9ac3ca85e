// Convolution that fetches each input pixel once, and not once for each tap. A tile is a rectangle of the
// output, made of strips that are eight pixels wide. A step brings some channels of the patch of input that
// the tile needs, halo and all, and every tap multiplies a shifted view of that patch.
#pragma once

#include "product.cuh"

constexpr int kStripWidth = 8;
constexpr int kTaps = kTapsY * kTapsX;
constexpr int kTileX = kStripsAcross * kStripWidth;
constexpr int kTileY = kTileM / kTileX;

// Tensor cores read eight rows that are neighbours in memory, so a stride deals the columns out to planes.
constexpr int kLines = (kTileY - 1) * kStrideY + (kTapsY - 1) * kDilationY + 1;
constexpr int kPitch = kTileX + (kTapsX - 1) * kDilationX / kStrideX;

/// The first of a tile's output pixels.
__forceinline__ Corner locate_rectangle(const Arguments& args, const Tile& tile) {
  const u32 number = tile.row_tile;
  return {int(number / args.tiles_x / args.tiles_y), int(number / args.tiles_x % args.tiles_y) * kTileY,
          int(number % args.tiles_x) * kTileX};
}

/// The row of the output pixel at (y, x) in the rectangle that starts at `first`, or -1 if there is none.
__forceinline__ int row_in_rectangle(const Arguments& args, const Corner& first, int y, int x) {
  const bool inside = first.y + y < args.out_height && first.x + x < args.out_width;
  return inside ? (first.image * args.out_height + first.y + y) * args.out_width + first.x + x : -1;
}
