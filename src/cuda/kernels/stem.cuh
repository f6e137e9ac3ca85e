// A network's first convolution, over at most four channels, reading the model's input as it comes. A block
// turns a patch of the picture into FP16 pixels of four channels, so that 16 steps of depth are four taps and
// a thread's share of an `mma.sync` operand is exactly one pixel.
//
// With `kParts` of 2, each pixel and weight is a half plus a half for what that left out, and three products
// stand in for one in FP32. The launcher provides `Half`, which is `f16` or `bf16`. Bytes and their sums are
// exact in FP16 and FP32, so integers take the same path.
#include "fragments.cuh"

constexpr int kTileX = 16;  // One slab is part of one row of the output.
constexpr int kTileY = kThreads / kWarp * kSlabs;
constexpr int kPatchX = (kTileX - 1) * kStrideX + (kTapsX - 1) * kDilationX + 1;
constexpr int kPatchY = (kTileY - 1) * kStrideY + (kTapsY - 1) * kDilationY + 1;
constexpr int kSteps = ceil_div(kTapsY * kTapsPerRow, 4);
constexpr int kWeightChunks = kSteps * kTileN / 16 * kParts * kWarp;

using Sums = Fragments<kSlabs, kTileN>;
using Pixel = Words<2>;

struct Shared {
  Words<4> weights[kWeightChunks];          // Packed as each lane will hold them.
  u32 patch[kParts][2][kPatchY * kPatchX];  // A pixel's words lie apart, as they will in a fragment.
};
static_assert(sizeof(Shared) <= kSharedBytes);

__forceinline__ Pixel as_halves(const float (&v)[4]) {
  if constexpr (kSame<Half, bf16>) {
    return {{pack_bfloats(v[0], v[1]), pack_bfloats(v[2], v[3])}};
  } else {
    return {{pack_halves(v[0], v[1]), pack_halves(v[2], v[3])}};
  }
}

/// What rounding to a half leaves out. An infinity leaves nothing.
__forceinline__ float rounding_error(float value) {
  const float error = value - cast<Half>(value);
  return error - error == 0 ? error : 0;
}

__forceinline__ void load_patch(const Arguments& args, Shared& shared, int image, int top, int left) {
  constexpr int kPasses = ceil_div(kPatchY * kPatchX, kThreads);
  float values[kPasses][4] = {};
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int place = pass * kThreads + threadIdx.x;
    const int y = top + place / kPatchX;
    const int x = left + place % kPatchX;
    const bool inside = place < kPatchY * kPatchX && u32(y) < args.in_height && u32(x) < args.in_width;
    const auto* const pixel =
        args.input + (image * args.image_stride + y * args.y_stride + x * args.x_stride);
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel) {
      if (inside) values[pass][channel] = widen(pixel[channel * args.channel_stride]);
    }
  }
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int place = pass * kThreads + threadIdx.x;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const Pixel pixel = as_halves(values[pass]);
      if (place < kPatchY * kPatchX) {
        shared.patch[part][0][place] = pixel.at[0];
        shared.patch[part][1][place] = pixel.at[1];
      }
#pragma unroll
      for (float& value : values[pass]) value = rounding_error(value);
    }
  }
}

/// Where the `nth` tap of a step lies in the patch. Those that only round up have zero weights, and reread
/// another's pixel. If no step straddles two rows of the window, slabs share what they load.
__forceinline__ int tap_offset(int step, int nth) {
  constexpr bool kHasWholeRows = kTapsPerRow % 4 == 0;
  const int tap = smaller(step * 4 + nth, kTapsY * kTapsPerRow - 1);
  const int y = (kHasWholeRows ? step * 4 : tap) / kTapsPerRow;
  const int x = kHasWholeRows ? smaller(step * 4 % kTapsPerRow + nth, kTapsX - 1) : tap % kTapsPerRow;
  return y * kDilationY * kPatchX + x * kDilationX;
}

__forceinline__ void multiply(const Shared& shared, float (&sums)[kSlabs][kTileN / 2]) {
  const int lane = threadIdx.x % kWarp;
  const int corner = threadIdx.x / kWarp * kSlabs * kStrideY * kPatchX + lane / 4 * kStrideX;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int pixel = corner + tap_offset(step, lane % 4);
    Words<4> a[kParts * kSlabs];
#pragma unroll
    for (int i = 0; i < kParts * kSlabs; ++i) {
      const auto& words = shared.patch[i / kSlabs];
      const int upper = pixel + i % kSlabs * kStrideY * kPatchX;
      const int lower = upper + 8 * kStrideX;
      a[i] = {{words[0][upper], words[0][lower], words[1][upper], words[1][lower]}};
    }
#pragma unroll
    for (int chunk = 0; chunk < kTileN / 16 * kParts; ++chunk) {
      const int pair = chunk / kParts;
      const Words<4> b = shared.weights[(step * kTileN / 16 * kParts + chunk) * kWarp + lane];
      // The product of the two small parts is too small to matter.
#pragma unroll
      for (int i = 0; i < (kParts - chunk % kParts) * kSlabs; ++i) {
        mma_16x8<Half, Half>(&sums[i % kSlabs][pair * 8], a[i], b.at[0], b.at[1]);
        mma_16x8<Half, Half>(&sums[i % kSlabs][pair * 8 + 4], a[i], b.at[2], b.at[3]);
      }
    }
  }
}

__forceinline__ void multiply(const Shared& shared, i32 (&sums)[kSlabs][kTileN / 2]) {
  float whole_numbers[kSlabs][kTileN / 2] = {};
  multiply(shared, whole_numbers);
#pragma unroll
  for (int i = 0; i < kSlabs * kTileN / 2; ++i)
    sums[i % kSlabs][i / kSlabs] += i32(whole_numbers[i % kSlabs][i / kSlabs]);
}

extern "C" __global__ void __launch_bounds__(kThreads) stem(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
  const int panel = blockIdx.x % args.column_tiles;
  const u32 tile = blockIdx.x / args.column_tiles;
  const int out_x = tile % args.tiles_x * kTileX;
  const int out_y = tile / args.tiles_x % args.tiles_y * kTileY;
  const int image = tile / args.tiles_x / args.tiles_y;

  for (int chunk = threadIdx.x; chunk < kWeightChunks; chunk += kThreads)
    copy_async(&shared.weights[chunk], args.weights + (panel * kWeightChunks + chunk) * 8);
  commit_copies();
  wait_for_earlier_kernels();
  load_patch(args, shared, image, out_y * kStrideY - args.pad_top, out_x * kStrideX - args.pad_left);

  Sums sums;
  sums.batch = 0;
  sums.first_column = panel * kTileN;
#pragma unroll
  for (int i = 0; i < 2 * kSlabs; ++i) {
    const int y = out_y + threadIdx.x / kWarp * kSlabs + i / 2;
    const int x = out_x + Sums::row_in_slab(i % 2);
    const bool inside = y < args.out_height && x < args.out_width;
    sums.rows[i / 2][i % 2] = inside ? (image * args.out_height + y) * args.out_width + x : -1;
  }
  sums.start(args, panel);
  wait_for_copies<0>();
  sync_block();
  multiply(shared, sums.sums);

  Sums::Operands operands;
  sums.finish<false>(args, args.tables + panel * (kTables * kTileN), operands);
}
