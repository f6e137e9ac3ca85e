// A depthwise filter or a pool, for one thread. It takes `kLanes` channels of a tile of output pixels, so
// that each input that it loads serves several windows. It goes down the input line by line, loading
// `kLinesAhead` early, and holds the sums of an output line only while their windows last.
//
// The launcher provides `Element`, `Weight`, `kWeighted` and, for a pool, `pool` and `neutral`.
#pragma once

constexpr int kWindowY = (kTapsY - 1) * kDilationY + 1;
constexpr int kSpanY = (kTileY - 1) * kStrideY + kWindowY;
constexpr int kSpanX = (kTileX - 1) * kStrideX + (kTapsX - 1) * kDilationX + 1;
constexpr int kRunBytes = kLanes * sizeof(Element);

/// Which tap joins an input `distance` past the window's corner to the output, or -1.
constexpr int tap_at(int distance, int taps, int dilation) {
  return distance >= 0 && distance % dilation == 0 && distance / dilation < taps ? distance / dilation : -1;
}

using Line = Run<Element, kLanes>[kSpanX];
using Weights = Run<Weight, kLanes>[kTapsX];
using Sums = Sum[kTileX][kLanes];

/// Masking the other weights of its word saves taking a byte out of every input.
template <class A, class B>
__forceinline__ Sum add_product(const Run<A, kLanes>& a, const Run<B, kLanes>& b, int lane, Sum sum) {
  if constexpr (kIsByte<A>) {
    return dot_bytes<A, B>(a.words[lane / 4], b.words[lane / 4] & 0xffu << b.shift(lane), sum);
  } else {
    return fmaf(a[lane], b[lane], sum);
  }
}

/// Adds a line of the input to a line of the output.
__forceinline__ void accumulate(Sums& sums, const Line& line, const Weights& weights) {
#pragma unroll
  for (int i = 0; i < kTapsX * kTileX; ++i) {
    const auto& input = line[i % kTileX * kStrideX + i / kTileX * kDilationX];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      Sum& sum = sums[i % kTileX][lane];
      sum = kWeighted ? add_product(input, weights[i / kTileX], lane, sum) : pool(sum, input[lane]);
    }
  }
}

/// One thread's tile.
struct Item {
  int channel;
  int image;
  int out_y;
  int out_x;
  Epilogue::Columns columns;
  Run<Sum, kLanes> bias = {};
  Weights weights[kTapsY] = {};

  /// It loads only constants.
  __forceinline__ Item(const Arguments& args, int first_channel, int picture, int y, int x)
      : channel(first_channel),
        image(picture),
        out_y(y),
        out_x(x),
        columns(Epilogue::look_up(args.tables + channel * kTables)) {
    if constexpr (kHasBias) bias = load_run<kLanes, kLanes * 4>(args.bias + channel);
#pragma unroll
    for (int tap = 0; tap < kTapsY && kSlides; ++tap) load_weights(args, weights[tap], tap);
  }

  __forceinline__ bool has_pixel(const Arguments& args, int y, int x) const {
    return (args.out_height % kTileY == 0 || out_y + y < args.out_height) &&
           (args.out_width % kTileX == 0 || out_x + x < args.out_width);
  }
  __forceinline__ int row_of(const Arguments& args, int y, int x) const {
    return (image * args.out_height + out_y + y) * args.out_width + out_x + x;
  }

  __forceinline__ void load_weights(const Arguments& args, Weights& line, int tap_y) const {
#pragma unroll
    for (int x = 0; x < kTapsX && kWeighted; ++x)
      line[x] =
          load_run<kLanes, kRunBytes>(args.weights + (tap_y * kTapsX + x) * (args.runs * kLanes) + channel);
  }

  __forceinline__ void start(const Arguments& args, Sums& sums, int y) const {
#pragma unroll
    for (int x = 0; x < kTileX; ++x) {
      const Sum* const head =
          Epilogue::head_start(args, 0, has_pixel(args, y, x) ? row_of(args, y, x) : 0, channel / kLanes);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        sums[x][lane] = kWeighted ? Sum(bias[lane]) : neutral();
        if (head != nullptr) sums[x][lane] += head[lane];
      }
    }
  }

  __forceinline__ void finish(const Arguments& args, const Sums& sums, int y) const {
#pragma unroll
    for (int x = 0; x < kTileX; ++x) {
      const int row = row_of(args, y, x);
      if (has_pixel(args, y, x))
        Epilogue::finish(args, 0, row, channel, Epilogue::fetch(args, 0, row, channel), sums[x], columns);
    }
  }
};

/// Templates spell the lines out, since the compiler gives up unrolling a long tile's loops.
struct Slider {
  Line lines[kSpanY];
  Sums sums[kTileY];

  /// `load(line, dy)` brings the line that lies `dy` below the corner of the tile's first window.
  template <int kLine = -kLinesAhead, class Load>
  __forceinline__ void slide(const Arguments& args, const Item& item, Load load) {
    if constexpr (kLine + kLinesAhead < kSpanY) load(lines[kLine + kLinesAhead], kLine + kLinesAhead);
    if constexpr (kLine >= 0) add_line<kLine>(args, item);
    if constexpr (kLine + 1 < kSpanY) slide<kLine + 1>(args, item, load);
  }

 private:
  template <int kLine, int kY = 0>
  __forceinline__ void add_line(const Arguments& args, const Item& item) {
    constexpr int kTap = tap_at(kLine - kY * kStrideY, kTapsY, kDilationY);
    if constexpr (kTap == 0) item.start(args, sums[kY], kY);
    if constexpr (kTap >= 0) accumulate(sums[kY], lines[kLine], item.weights[kTap]);
    if constexpr (kTap == kTapsY - 1) item.finish(args, sums[kY], kY);
    if constexpr (kY + 1 < kTileY) add_line<kLine, kY + 1>(args, item);
  }
};
