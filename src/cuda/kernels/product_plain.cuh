// Convolution and matrix product in true FP32 or in 32-bit integers, for any strides. Each thread sums a few
// 4x4 patches of the tile; the next step's loads wait in registers while it does.
//
// The launcher provides `Operand`, the type that both factors are rounded to.
#include "product.cuh"

constexpr int kPatch = 4;
constexpr int kThreadsN = kTileN / kPatchesN / kPatch;
constexpr int kThreadsM = kThreads / kThreadsN;
constexpr int kPatchesM = kTileM / kThreadsM / kPatch;
static_assert(kLanes == kPatch);

constexpr int kRowsPerPass = kThreads / (kTileK / kChunk);
constexpr int kLeftPasses = kTileM / kRowsPerPass;
constexpr int kRightPasses = kTileK * kTileN / kPatch / kThreads;

struct alignas(16) Stage {
  Sum left[kTileK][kTileM + kPatch];  // The extra columns spread a transposing store over the banks.
  Sum right[kTileK * kTileN];
};
static_assert(2 * sizeof(Stage) <= kSharedBytes);

/// One thread's share of a stage, on its way.
struct Incoming {
  Sum left[kLeftPasses][kChunk];
  Sum right[kRightPasses][kPatch];

  static __forceinline__ int row_of_pass(int pass) {
    return pass * kRowsPerPass + threadIdx.x / (kTileK / kChunk);
  }
  static __forceinline__ int first_depth() { return threadIdx.x % (kTileK / kChunk) * kChunk; }
  static __forceinline__ int place_of_pass(int pass) { return (pass * kThreads + threadIdx.x) * kPatch; }

  __forceinline__ void load(const Arguments& args, const Tile& tile, const LeftRow (&rows)[kLeftPasses],
                            int step) {
    const Tap tap = locate_tap(args, step * kTileK + first_depth());
#pragma unroll
    for (int pass = 0; pass < kLeftPasses; ++pass) {
      const auto run = load_run<kChunk, kChunk * sizeof(*args.a)>(args.a + rows[pass].at(args, tap),
                                                                  rows[pass].readable<kChunk>(args, tap));
#pragma unroll
      for (int i = 0; i < kChunk; ++i) left[pass][i] = cast<Operand>(run[i]);
    }
#pragma unroll
    for (int pass = 0; pass < kRightPasses; ++pass)
      load_right(args, tile, step, place_of_pass(pass), right[pass]);
  }

  static __forceinline__ void load_right(const Arguments& args, const Tile& tile, int step, int place,
                                         Sum (&values)[kPatch]) {
    if constexpr (kPacked) {
      const auto run =
          load_run<kPatch, 16>(args.b + ((i64{tile.panel} * args.steps + step) * (kTileK * kTileN) + place));
#pragma unroll
      for (int i = 0; i < kPatch; ++i) values[i] = run[i];
    } else {
      const int depth = step * kTileK + place / kTileN;
#pragma unroll
      for (int i = 0; i < kPatch; ++i) {
        const Offset offset = right_offset(args, tile, place % kTileN + i, depth);
        values[i] = depth < args.channels ? cast<Operand>(widen(args.b[offset])) : 0;
      }
    }
  }

  __forceinline__ void store(Stage& stage) const {
#pragma unroll
    for (int i = 0; i < kLeftPasses * kChunk; ++i)
      stage.left[first_depth() + i % kChunk][row_of_pass(i / kChunk)] = left[i / kChunk][i % kChunk];
#pragma unroll
    for (int pass = 0; pass < kRightPasses; ++pass)
      store_run<16>(&stage.right[place_of_pass(pass)], right[pass]);
  }
};

using Sums = Sum[kPatchesM * kPatch][kPatchesN][kPatch];

__forceinline__ int row_of_patch(int patch) { return (patch * kThreadsM + threadIdx.x / kThreadsN) * kPatch; }
__forceinline__ int column_of_patch(int patch) {
  return (patch * kThreadsN + threadIdx.x % kThreadsN) * kPatch;
}

/// Visits each of a thread's runs of neighbouring sums, with its row and first column in the tile.
template <class Visit>
__forceinline__ void for_each_run(Sums& sums, Visit visit) {
#pragma unroll
  for (int i = 0; i < kPatchesM * kPatch * kPatchesN; ++i) {
    const int m = i / kPatchesN;
    visit(sums[m][i % kPatchesN], row_of_patch(m / kPatch) + m % kPatch, column_of_patch(i % kPatchesN));
  }
}

__forceinline__ void multiply(const Stage& stage, Sums& sums) {
#pragma unroll
  for (int k = 0; k < kTileK; ++k) {
#pragma unroll
    for (int m = 0; m < kPatchesM; ++m) {
      const auto a = load_run<kPatch, 16>(&stage.left[k][row_of_patch(m)]);
#pragma unroll
      for (int n = 0; n < kPatchesN; ++n) {
        const auto b = load_run<kPatch, 16>(&stage.right[k * kTileN + column_of_patch(n)]);
#pragma unroll
        for (int i = 0; i < kPatch * kPatch; ++i) {
          Sum& sum = sums[m * kPatch + i / kPatch][n][i % kPatch];
          sum = fn::multiply_add(Sum(a[i / kPatch]), Sum(b[i % kPatch]), sum);
        }
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) product_plain(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  Stage* const stages = reinterpret_cast<Stage*>(shared_memory());
  const Tile tile = locate_tile(args, blockIdx.x);
  LeftRow rows[kLeftPasses];
#pragma unroll
  for (int pass = 0; pass < kLeftPasses; ++pass)
    rows[pass] = LeftRow(args, tile, Incoming::row_of_pass(pass));
  Sums sums;
  for_each_run(sums, [&](Sum(&run)[kPatch], int row, int column) {
    const Sum* const start =
        Epilogue::head_start(args, tile.batch, smaller(tile.row + row, args.rows - 1), tile.panel);
#pragma unroll
    for (int lane = 0; lane < kPatch; ++lane) {
      run[lane] = kHasBias ? args.bias[tile.panel * kTileN + column + lane] : 0;
      if (start != nullptr) run[lane] += start[column + lane];
    }
  });

  wait_for_earlier_kernels();
  Incoming incoming;
  if (args.steps > 0) incoming.load(args, tile, rows, 0);
#pragma unroll 1
  for (int step = 0; step < args.steps; ++step) {
    incoming.store(stages[step % 2]);
    sync_block();
    if (step + 1 < args.steps) incoming.load(args, tile, rows, step + 1);
    multiply(stages[step % 2], sums);
  }

  for_each_run(sums, [&](Sum(&run)[kPatch], int row, int column) {
    if (tile.row + row >= args.rows || tile.column + column >= args.columns) return;
    const auto operands = Epilogue::fetch(args, tile.batch, tile.row + row, tile.column + column);
    Epilogue::finish(args, tile.batch, tile.row + row, tile.column + column, operands, run,
                     Epilogue::look_up(tables_of(args, tile) + column));
  });
}
