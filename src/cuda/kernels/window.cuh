// Depthwise convolution and pooling on channels-last tensors. A thread takes `kLanes` channels of a small
// tile of output pixels, so that each input that it loads serves several windows.
//
// The launcher provides `Element`, `Weight`, `kWeighted` and, for a pool, `pool` and `neutral`.

constexpr int kSpanY = (kTileY - 1) * kStrideY + (kTapsY - 1) * kDilationY + 1;
constexpr int kSpanX = (kTileX - 1) * kStrideX + (kTapsX - 1) * kDilationX + 1;
constexpr int kRunBytes = kLanes * sizeof(Element);

/// Which tap joins an input `distance` past the window's corner to the output, or -1.
constexpr int tap_at(int distance, int taps, int dilation) {
  return distance >= 0 && distance % dilation == 0 && distance / dilation < taps ? distance / dilation : -1;
}

using Sums = Sum[kTileY][kTileX][kLanes];

__forceinline__ void start(const Arguments& args, Sums& sums, int channel) {
  const auto bias = kHasBias ? load_run<kLanes, kLanes * 4>(args.bias + channel) : Run<Sum, kLanes>{};
#pragma unroll
  for (int i = 0; i < kTileY * kTileX; ++i) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane)
      sums[i / kTileX][i % kTileX][lane] = kWeighted ? Sum(bias[lane]) : neutral();
  }
}

/// The row of the tile's `nth` pixel, or of the nearest that the output has.
__forceinline__ int row_of(const Arguments& args, int image, int out_y, int out_x, int nth) {
  return (image * args.out_height + smaller(out_y + nth / kTileX, args.out_height - 1)) * args.out_width +
         smaller(out_x + nth % kTileX, args.out_width - 1);
}

/// Masking the other weights of its word saves taking a byte out of every input.
template <class A, class B>
__forceinline__ Sum add_product(const Run<A, kLanes>& a, const Run<B, kLanes>& b, int lane, Sum sum) {
  if constexpr (kIsByte<A>) {
    return dot_bytes<A, B>(a.words[lane / 4], b.words[lane / 4] & 0xffu << b.shift(lane), sum);
  } else {
    return fmaf(a[lane], b[lane], sum);
  }
}

/// Adds the input at (dy, dx) from the tile's corner to every window that holds it.
__forceinline__ void accumulate(const Arguments& args, Sums& sums, const Run<Element, kLanes>& input, int dy,
                                int dx, int channel) {
#pragma unroll
  for (int i = 0; i < kTileY * kTileX; ++i) {
    const int tap_y = tap_at(dy - i / kTileX * kStrideY, kTapsY, kDilationY);
    const int tap_x = tap_at(dx - i % kTileX * kStrideX, kTapsX, kDilationX);
    if (tap_y < 0 || tap_x < 0) continue;
    Run<Weight, kLanes> weights = {};
    if constexpr (kWeighted)
      weights = load_run<kLanes, kRunBytes>(args.weights + (tap_y * kTapsX + tap_x) * (args.runs * kLanes) +
                                            channel);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      Sum& sum = sums[i / kTileX][i % kTileX][lane];
      sum = kWeighted ? add_product(input, weights, lane, sum) : pool(sum, input[lane]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) window(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  const u32 item = blockIdx.x * kThreads + threadIdx.x;
  const u32 tile = item / args.runs;
  const int channel = item % args.runs * kLanes;
  const int out_x = tile % args.tiles_x * kTileX;
  const int out_y = tile / args.tiles_x % args.tiles_y * kTileY;
  const int image = tile / args.tiles_x / args.tiles_y;

  Sums sums;
  start(args, sums, channel);
  wait_for_earlier_kernels();
  if (item >= args.items) return;

#pragma unroll
  for (int i = 0; i < kTileY * kTileX; ++i) {
    const Sum* const head =
        Epilogue::head_start(args, 0, row_of(args, image, out_y, out_x, i), channel / kLanes);
    if (head == nullptr) continue;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) sums[i / kTileX][i % kTileX][lane] += head[lane];
  }

  Run<Element, kLanes> padding = {};
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) padding.put(lane, convert<Element>(neutral()));
  const int count = args.channels % kLanes == 0 ? kLanes : smaller(kLanes, args.channels - channel);
  const int top = out_y * kStrideY - args.pad_top;
  const int left = out_x * kStrideX - args.pad_left;
  const Element* const corner =
      args.input + (image * args.image_stride + top * args.y_stride + left * args.x_stride + channel);

#pragma unroll kUnrolledRows
  for (int dy = 0; dy < kSpanY; ++dy) {
#pragma unroll
    for (int dx = 0; dx < kSpanX; ++dx) {
      const bool inside = u32(top + dy) < args.in_height && u32(left + dx) < args.in_width;
      const Element* const from = corner + (dy * args.y_stride + dx * args.x_stride);
      accumulate(args, sums, inside ? load_run<kLanes, kRunBytes>(from, count) : padding, dy, dx, channel);
    }
  }

  const Epilogue::Columns columns = Epilogue::look_up(args.tables + channel * kTables);
#pragma unroll
  for (int i = 0; i < kTileY * kTileX; ++i) {
    const int y = out_y + i / kTileX;
    const int x = out_x + i % kTileX;
    if (y >= args.out_height || x >= args.out_width) continue;
    const int row = (image * args.out_height + y) * args.out_width + x;
    Epilogue::finish(args, 0, row, channel, Epilogue::fetch(args, 0, row, channel),
                     sums[i / kTileX][i % kTileX], columns);
  }
}
