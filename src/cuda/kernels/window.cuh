// Depthwise convolution and pooling on channels-last tensors. A window too large to spell out has a loop over
// its lines, and a tile of one line.
#include "sliding.cuh"

__forceinline__ void load_line(const Arguments& args, const Item& item, Line& line, int dy) {
  Run<Element, kLanes> padding = {};
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) padding.put(lane, convert<Element>(neutral()));
  const int count = args.channels % kLanes == 0 ? kLanes : smaller(kLanes, args.channels - item.channel);
  const int top = item.out_y * kStrideY - args.pad_top;
  const int left = item.out_x * kStrideX - args.pad_left;
  const Element* const corner = args.input + (item.image * args.image_stride + top * args.y_stride +
                                              left * args.x_stride + item.channel);
#pragma unroll
  for (int dx = 0; dx < kSpanX; ++dx) {
    const bool inside = u32(top + dy) < args.in_height && u32(left + dx) < args.in_width;
    line[dx] = inside ? load_run<kLanes, kRunBytes>(corner + (dy * args.y_stride + dx * args.x_stride), count)
                      : padding;
  }
}

__forceinline__ void loop_over_lines(const Arguments& args, const Item& item) {
  Sums sums;
  item.start(args, sums, 0);
#pragma unroll 1
  for (int tap = 0; tap < kTapsY; ++tap) {
    Weights weights = {};
    Line line;
    item.load_weights(args, weights, tap);
    load_line(args, item, line, tap * kDilationY);
    accumulate(sums, line, weights);
  }
  item.finish(args, sums, 0);
}

template <class Args>
__forceinline__ void filter(const Args& args, const Item& item) {
  if constexpr (kSlides) {
    Slider slider;
    slider.slide(args, item, [&](Line& line, int dy) { load_line(args, item, line, dy); });
  } else {
    loop_over_lines(args, item);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) window(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  const u32 number = blockIdx.x * kThreads + threadIdx.x;
  const u32 tile = number / args.runs;
  const Item item(args, number % args.runs * kLanes, tile / args.tiles_x / args.tiles_y,
                  tile / args.tiles_x % args.tiles_y * kTileY, tile % args.tiles_x * kTileX);
  wait_for_earlier_kernels();
  if (number < args.items) filter(args, item);
}
