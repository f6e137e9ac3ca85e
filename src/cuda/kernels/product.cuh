// Convolution and matrix product as one problem. A row is an output pixel, a column is a filter, and the
// depth runs over each tap's channels. A batch is a group of filters, or one matrix of many.
#pragma once

struct Tile {
  int batch;
  int outer;  // The batch again, as two axes.
  int inner;
  int row_tile;
  int row;
  int column;
  int panel;  // Which run of packed weights it uses.
};

/// Neighbouring tiles share their rows, which they then find in L2.
__forceinline__ Tile locate_tile(const Arguments& args, u32 number) {
  const int column_tile = number % args.column_tiles;
  const int row_tile = number / args.column_tiles % args.row_tiles;
  const u32 batch = number / args.column_tiles / args.row_tiles;
  const int inner = batch % args.inner_batches;
  return {int(batch),
          int(batch / args.inner_batches),
          inner,
          row_tile,
          int(u32(row_tile) * kTileM),
          column_tile * kTileN,
          (kGrouped ? inner : 0) * args.column_tiles + column_tile};
}

__forceinline__ const u32* tables_of(const Arguments& args, const Tile& tile) {
  return args.tables + tile.panel * (kTables * kTileN);
}

/// The corner of an output pixel's window, which may lie in the padding.
struct Corner {
  int image;
  int y;
  int x;
};

__forceinline__ Corner locate_corner(const Arguments& args, u32 row) {
  if constexpr (!kGathers) return {0, 0, int(row)};
  return {int(row / args.out_width / args.out_height),
          int(row / args.out_width % args.out_height) * kStrideY - args.pad_top,
          int(row % args.out_width) * kStrideX - args.pad_left};
}

/// A place along the depth.
struct Tap {
  int y;
  int x;
  int channel;
  int channels_left;  // Zero or less in the padding that rounds the depth up.
};

__forceinline__ Tap locate_tap(const Arguments& args, u32 depth) {
  constexpr int kTaps = kTapsY * kTapsX;
  const u32 tap = kTaps == 1 ? 0 : depth / args.tap_depth;
  const int channel = depth - tap * args.tap_depth;
  return {int(tap / kTapsX * kDilationY), int(tap % kTapsX * kDilationX), channel,
          tap < kTaps ? args.channels - channel : 0};
}

/// One row of the left factor, for kernels whose threads do their own loading.
struct LeftRow {
  Offset offset;
  int y;
  int x;

  LeftRow() = default;

  /// Rows past the end repeat the last, whose results are dropped.
  __forceinline__ LeftRow(const Arguments& args, const Tile& tile, int row) {
    const Corner corner = locate_corner(args, smaller(tile.row + row, args.rows - 1));
    y = corner.y;
    x = corner.x;
    offset = tile.outer * args.a_outer_stride + tile.inner * args.a_inner_stride +
             corner.image * args.image_stride + y * args.y_stride + x * args.x_stride;
  }

  __forceinline__ Offset at(const Arguments& args, const Tap& tap) const {
    return offset + (tap.y * args.y_stride + tap.x * args.x_stride + tap.channel * args.channel_stride);
  }

  /// How many of the `kMost` channels from `tap` on exist. The others are padding.
  template <int kMost>
  __forceinline__ int readable(const Arguments& args, const Tap& tap) const {
    const bool inside = !kGathers || (u32(y + tap.y) < args.in_height && u32(x + tap.x) < args.in_width);
    if (!inside || tap.channels_left <= 0) return 0;
    return args.channels % kMost == 0 ? kMost : smaller(kMost, tap.channels_left);
  }
};

/// Where a right factor that was not packed holds `depth` of one of the tile's columns.
__forceinline__ Offset right_offset(const Arguments& args, const Tile& tile, int column, int depth) {
  return tile.outer * args.b_outer_stride + tile.inner * args.b_inner_stride +
         smaller(tile.column + column, args.columns - 1) * args.b_column_stride + depth * args.b_depth_stride;
}
