// Attention on the tensor cores of any GPU since Turing. A block takes some queries of one head, and all its
// threads copy the keys and values through a ring of stages.
#include "softmax_rows.cuh"

template <int kRows, int kHalves>
struct Rows {
  static constexpr int kPadded = ceil_div(kHalves, 16) * 16;
  // An odd number of 16 bytes from row to row keeps `load_matrices` free of bank conflicts.
  f16 at[kRows][kPadded + 8];

  /// Starts copying `count` rows, at least one, and fills the rest with zeros.
  __forceinline__ void load(const f16* from, Offset stride, int count) {
    constexpr int kChunks = kPadded / 8;
#pragma unroll
    for (int pass = 0; pass < ceil_div(kRows * kChunks, kThreads); ++pass) {
      const int row = (pass * kThreads + threadIdx.x) / kChunks;
      const int column = (pass * kThreads + threadIdx.x) % kChunks * 8;
      if (kRows * kChunks % kThreads != 0 && row >= kRows) break;
      const int halves = row < count ? larger(smaller(kHalves - column, 8), 0) : 0;
      copy_async(&at[row][column], halves > 0 ? from + (row * stride + column) : from, halves * sizeof(f16));
    }
  }
};

using Queries = Rows<kTileQueries, kWidth>;
struct Stage {
  Rows<kTileKeys, kWidth> keys;
  Rows<kTileKeys, kColumns> values;
};
struct Shared {
  Queries queries;
  Stage stages[kStages];
};
static_assert(sizeof(Shared) <= kSharedBytes);

__forceinline__ void multiply(float* eight, const Words<4>& a, const Words<4>& b) {
  mma_16x8<f16, f16>(eight, a, b.at[0], b.at[1]);
  mma_16x8<f16, f16>(eight + 4, a, b.at[2], b.at[3]);
}

/// Takes in the tile of keys that is a task's `step`-th.
template <bool kIsRest>
__forceinline__ void attend(const Arguments& args, const Shared& shared, SoftmaxRows& warp, int step) {
  const Stage& stage = shared.stages[step % kStages];
  const int lane = warp.lane;
  const auto exists = [&](int key) { return !kIsRest || key < args.keys % kTileKeys; };
  SoftmaxRows::Scores scores = {};
#pragma unroll
  for (int depth = 0; depth < Queries::kPadded; depth += 16) {
    Words<4> a[kSlabs];
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const int row = threadIdx.x / kWarp * kWarpQueries + slab * 16 + lane % 16;
      a[slab] = load_matrices(&shared.queries.at[row][depth + lane / 16 * 8]);
    }
#pragma unroll
    for (int key = 0; key < kTileKeys && exists(key); key += 16) {
      const Words<4> b =
          load_matrices(&stage.keys.at[key + lane % 8 + lane / 16 * 8][depth + lane / 8 % 2 * 8]);
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) multiply(&scores[slab][key / 2], a[slab], b);
    }
  }

  warp.weigh<kIsRest>(args, scores, step * kTileKeys);

#pragma unroll
  for (int key = 0; key < kTileKeys && exists(key); key += 16) {
    Words<4> a[kSlabs];
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) a[slab] = SoftmaxRows::fragment(scores, slab, key);
#pragma unroll
    for (int column = 0; column < kSpan; column += 16) {
      const Words<4> b = load_matrices_transposed(&stage.values.at[key + lane % 16][column + lane / 16 * 8]);
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) multiply(&warp.sums[slab][column / 2], a[slab], b);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    attention(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
  const Task task(args, blockIdx.x);
  const auto load = [&](int step) {
    if (const int key = step * kTileKeys; step < task.steps()) {
      Stage& stage = shared.stages[step % kStages];
      stage.keys.load(k_of(args, task.batch) + key * args.k_stride, args.k_stride, args.keys - key);
      stage.values.load(v_of(args, task.batch) + key * args.v_stride, args.v_stride, args.keys - key);
    }
    commit_copies();
  };

  SoftmaxRows warp(task, threadIdx.x / kWarp);
  const bool has_queries = warp.first_query < args.queries;
  wait_for_earlier_kernels();
  shared.queries.load(q_of(args, task.batch) + task.first_query * args.q_stride, args.q_stride,
                      args.queries - task.first_query);
#pragma unroll
  for (int step = 0; step < kStages - 1; ++step) load(step);

#pragma unroll 1
  for (int step = 0; step < task.whole_steps; ++step) {
    wait_for_copies<kStages - 2>();
    sync_block();  // This step's stage is whole, and nobody reads the last one any more.
    load(step + kStages - 1);
    if (has_queries) attend<false>(args, shared, warp, step);
  }
  wait_for_copies<0>();
  if (task.has_rest) {
    sync_block();
    if (has_queries) attend<true>(args, shared, warp, task.whole_steps);
  }
  if (has_queries) warp.finish(args);
}
