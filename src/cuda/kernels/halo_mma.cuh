// Convolution over patches with `mma.sync`. Each warp has a strip, and a stage holds a patch with every tap's
// weights. Slab s is the strip's lines s and s + `kSlabs`, so the taps of one column share their fragments.
#include "patches.cuh"
#include "warps.cuh"

constexpr int kRowChunks = kRowBytes / 16;
constexpr int kPatchPixels = kStrideX * kLines * kPitch;
constexpr int kPatchPasses = ceil_div(kPatchPixels * kRowChunks, kThreads);
constexpr int kWeightChunks = kTaps * kTileN * kRowChunks;
/// How many lines of the patch the upper halves of a strip's slabs reach.
constexpr int kReach = (kSlabs - 1) * kStrideY + (kTapsY - 1) * kDilationY + 1;

struct alignas(128) Stage {
  char weights[kTaps][kTileN * kRowBytes];
  // By chunk of channels, so that any eight neighbouring pixels are free of bank conflicts.
  Words<4> patch[kRowChunks][ceil_div(kPatchPixels, 8) * 8 + 8 / kRowChunks];
};
static_assert(kStages * sizeof(Stage) <= kSharedBytes);

/// A thread copies the same chunk of channels of a few pixels.
struct PatchLoader {
  Offset offsets[kPatchPasses];
  bool is_inside[kPatchPasses];

  static __forceinline__ u32 pixel_of(int pass) { return (pass * kThreads + threadIdx.x) / kRowChunks; }

  __forceinline__ PatchLoader(const Arguments& args, const Tile& tile, const Corner& first) {
#pragma unroll
    for (int pass = 0; pass < kPatchPasses; ++pass) {
      const u32 pixel = pixel_of(pass);
      const int y = first.y * kStrideY - args.pad_top + pixel / kPitch % kLines;
      const int x = (first.x + pixel % kPitch) * kStrideX - args.pad_left + pixel / kPitch / kLines;
      is_inside[pass] = u32(y) < args.in_height && u32(x) < args.in_width;
      offsets[pass] = tile.inner * args.a_inner_stride + first.image * args.image_stride + y * args.y_stride +
                      x * args.x_stride;
    }
  }

  __forceinline__ void load(const Arguments& args, Stage& stage, int step) const {
    const int channel = step * kTileK + threadIdx.x % kRowChunks * kChunk;
    const int count =
        args.channels % kTileK == 0 ? kChunk : larger(smaller(args.channels - channel, kChunk), 0);
#pragma unroll
    for (int pass = 0; pass < kPatchPasses; ++pass) {
      if (pass == kPatchPasses - 1 && pixel_of(pass) >= kPatchPixels) break;
      copy_async(&stage.patch[threadIdx.x % kRowChunks][pixel_of(pass)], args.a + (offsets[pass] + channel),
                 is_inside[pass] ? count * sizeof(Left) : 0);
    }
  }
};

__forceinline__ void load_weights(const Arguments& args, Stage& stage, const Tile& tile, int step) {
  const Right* const from = args.b + (i64{tile.panel} * args.steps + step * kTaps) * (kTileN * kTileK);
#pragma unroll
  for (int pass = 0; pass < ceil_div(kWeightChunks, kThreads); ++pass) {
    const int chunk = pass * kThreads + threadIdx.x;
    if (kWeightChunks % kThreads != 0 && chunk >= kWeightChunks) break;
    copy_async(reinterpret_cast<Words<4>*>(stage.weights) + chunk, from + chunk * kChunk);
  }
}

/// `corner` is the pixel of the patch at which the strip's first window starts.
__forceinline__ void multiply(const Stage& stage, Sums& sums, int corner, int first_column) {
  const int lane = threadIdx.x % kWarp;
  const int own = corner + lane % 8 + lane / 8 % 2 * kSlabs * kStrideY * kPitch;
#pragma unroll
  for (int i = 0; i < kRowChunks / 2 * kTapsX; ++i) {
    const int slice = i / kTapsX;
    const int x = i % kTapsX * kDilationX;
    const Words<4>* const column =
        &stage.patch[2 * slice + lane / 16][own + x % kStrideX * kLines * kPitch + x / kStrideX];
    Words<4> lines[kReach];
#pragma unroll
    for (int line = 0; line < kReach; ++line)
      lines[line] = load_fragments<false>(reinterpret_cast<const char*>(column + line * kPitch));
#pragma unroll
    for (int y = 0; y < kTapsY; ++y)
      multiply_slice<kStrideY>(sums, lines + y * kDilationY,
                               stage.weights[y * kTapsX + i % kTapsX] + first_column * kRowBytes, 32 * slice);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    halo_mma(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  Stage* const stages = reinterpret_cast<Stage*>(shared_memory());
  const Tile tile = locate_tile(args, blockIdx.x);
  const Corner first = locate_rectangle(args, tile);
  const int strip = threadIdx.x / kWarp / kWarpsN;
  const int strip_y = strip / kStripsAcross * 2 * kSlabs;
  const int strip_x = strip % kStripsAcross * kStripWidth;
  const int first_column = threadIdx.x / kWarp % kWarpsN * kWarpColumns;
  const int steps = args.tap_depth / kTileK;

  // Weights are constant, so they need not wait for the kernel before.
#pragma unroll
  for (int step = 0; step < kStages && step < steps; ++step) load_weights(args, stages[step], tile, step);
  const PatchLoader patch(args, tile, first);
  Sums sums;
  sums.batch = tile.batch;
  sums.first_column = tile.column + first_column;
#pragma unroll
  for (int i = 0; i < Sums::kRows; ++i)
    sums.rows[i / 2][i % 2] =
        row_in_rectangle(args, first, strip_y + i / 2 + i % 2 * kSlabs, strip_x + Sums::row_in_slab(0));
  sums.start(args, tile.panel, first_column);

  wait_for_earlier_kernels();
#pragma unroll
  for (int step = 0; step < kStages; ++step) {
    if (step < steps) patch.load(args, stages[step], step);
    commit_copies();
  }
  Sums::Operands operands;
  if constexpr (kFetchEarly) sums.fetch(args, operands);

#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    Stage& stage = stages[u32(step) % kStages];
    wait_for_copies<kStages - 1>();
    sync_block();
    multiply(stage, sums, strip_y * kStrideY * kPitch + strip_x, first_column);
    if (step + kStages < steps) {
      sync_block();  // Nobody reads this stage any more.
      patch.load(args, stage, step + kStages);
      load_weights(args, stage, tile, step + kStages);
    }
    commit_copies();
  }
  sums.finish<kFetchEarly>(args, tables_of(args, tile) + first_column, operands);
}
