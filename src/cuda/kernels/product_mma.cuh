// Convolution and matrix product on the tensor cores of any GPU since Turing. All threads copy tiles of both
// factors into a ring of stages.
//
// With `kHasPrologue` the launcher provides `prologue`, which changes 16 bytes of a row's input in place.
#include "warps.cuh"

// A thread copies the same 16 bytes of every `kRowsPerPass`-th row.
constexpr int kRowsPerPass = kThreads / (kTileK / kChunk);
constexpr int kLeftPasses = ceil_div(kTileM, kRowsPerPass);

struct alignas(128) Stage {
  char left[kTileM * kRowBytes];
  char right[kTileN * kRowBytes];
};
static_assert(kStages * sizeof(Stage) <= kSharedBytes);

__forceinline__ int row_of_pass(int pass) { return pass * kRowsPerPass + threadIdx.x / (kTileK / kChunk); }
__forceinline__ int depth_of_thread(int step) {
  return step * kTileK + threadIdx.x % (kTileK / kChunk) * kChunk;
}
__forceinline__ int place_of_pass(int pass) {
  return pass * kRowsPerPass * kRowBytes + swizzled<kRowBytes>(threadIdx.x * 16);
}

__forceinline__ void load_left(const Arguments& args, Stage& stage, const LeftRow (&rows)[kLeftPasses],
                               int step) {
  const Tap tap = locate_tap(args, depth_of_thread(step));
#pragma unroll
  for (int pass = 0; pass < kLeftPasses; ++pass) {
    if (kTileM % kRowsPerPass != 0 && row_of_pass(pass) >= kTileM) break;
    copy_async(stage.left + place_of_pass(pass), args.a + rows[pass].at(args, tap),
               rows[pass].readable<kChunk>(args, tap) * sizeof(Left));
  }
}

__forceinline__ void load_right(const Arguments& args, Stage& stage, const Tile& tile, int step) {
#pragma unroll
  for (int pass = 0; pass < ceil_div(kTileN, kRowsPerPass); ++pass) {
    if (kTileN % kRowsPerPass != 0 && row_of_pass(pass) >= kTileN) break;
    if constexpr (kPacked) {  // Already swizzled.
      const int chunk = pass * kThreads + threadIdx.x;
      copy_async(stage.right + chunk * 16,
                 args.b + ((i64{tile.panel} * args.steps + step) * (kTileN * kTileK) + chunk * kChunk));
    } else {
      const int depth = depth_of_thread(step);
      copy_async(stage.right + place_of_pass(pass),
                 args.b + right_offset(args, tile, row_of_pass(pass), depth),
                 larger(smaller(args.channels - depth, kChunk), 0) * sizeof(Right));
    }
  }
}

/// Each thread changes what it copied itself, so that needs no barrier of its own.
template <class Args>
__forceinline__ void apply_prologue(const Args& args, Stage& stage, const Tile& tile, int step) {
  if constexpr (kHasPrologue) {
    const int channel = depth_of_thread(step);
#pragma unroll
    for (int pass = 0; pass < kLeftPasses && channel < args.channels; ++pass) {
      if (kTileM % kRowsPerPass != 0 && row_of_pass(pass) >= kTileM) break;
      prologue(args, smaller(tile.row + row_of_pass(pass), args.rows - 1), u32(channel) / kChunk,
               reinterpret_cast<Left*>(stage.left + place_of_pass(pass)));
    }
  }
}

__forceinline__ void multiply(const Stage& stage, Sums& sums, int first_row, int first_column) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int byte = 0; byte < kRowBytes; byte += 32) {
    const char* const left = stage.left + swizzled<kRowBytes>(lane % 16 * kRowBytes + byte + lane / 16 * 16);
    Words<4> a[kSlabs];
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab)
      a[slab] = load_fragments<false>(left + (first_row + slab * 16) * kRowBytes);
    multiply_slice(sums, a, stage.right + first_column * kRowBytes, byte);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    product_mma(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  Stage* const stages = reinterpret_cast<Stage*>(shared_memory());
  const Tile tile = locate_tile(args, blockIdx.x);
  const int first_row = threadIdx.x / kWarp / kWarpsN * kSlabs * 16;
  const int first_column = threadIdx.x / kWarp % kWarpsN * kWarpColumns;

  // Weights are constant, so they need not wait for the kernel before.
  if constexpr (!kPacked) wait_for_earlier_kernels();
#pragma unroll
  for (int step = 0; step < kStages - 1; ++step) {
    if (step < args.steps) load_right(args, stages[step], tile, step);
  }
  LeftRow rows[kLeftPasses];
#pragma unroll
  for (int pass = 0; pass < kLeftPasses; ++pass) rows[pass] = LeftRow(args, tile, row_of_pass(pass));
  Sums sums;
  sums.batch = tile.batch;
  sums.first_column = tile.column + first_column;
  sums.set_rows(args, tile.row + first_row, 16);
  sums.start(args, tile.panel, first_column);

  if constexpr (kPacked) wait_for_earlier_kernels();
#pragma unroll
  for (int step = 0; step < kStages - 1; ++step) {
    if (step < args.steps) load_left(args, stages[step], rows, step);
    commit_copies();
  }
  Sums::Operands operands;
  if constexpr (kFetchEarly) sums.fetch(args, operands);

#pragma unroll 1
  for (int step = 0, stage = 0, spent = kStages - 1; step < args.steps; ++step) {
    wait_for_copies<kStages - 2>();
    apply_prologue(args, stages[stage], tile, step);
    sync_block();  // This step's stage is whole, and nobody reads the last one any more.
    if (const int ahead = step + kStages - 1; ahead < args.steps) {
      load_left(args, stages[spent], rows, ahead);
      load_right(args, stages[spent], tile, ahead);
    }
    commit_copies();
    multiply(stages[stage], sums, first_row, first_column);
    spent = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }
  sums.finish<kFetchEarly>(args, tables_of(args, tile) + first_column, operands);
}
