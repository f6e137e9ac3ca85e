// Attention on Hopper. Each group of four warps has 64 queries, and all share the keys and values that the
// copy engine brings. The groups drift apart, so one's exponentials hide behind another's products.
//
// A block works through tasks until none is left, and its loads run ahead into the next. One of its own
// threads orders them: a warp set aside for that would cost the others a fifth of their registers.
#include "ring.cuh"
#include "softmax_rows.cuh"

constexpr int kPanel = 64;  // The halves in a row of the widest swizzle.
/// A stage is refilled only once the step after it is over too, so that the fastest group need not wait for
/// the slowest.
constexpr int kLead = kThreads == kGroupThreads ? kStages - 1 : kStages - 2;

/// Rows of one head. The copy engine fills what lies beyond the head with zeros.
template <int kRows, int kHalves>
struct alignas(1024) Panels {
  f16 at[ceil_div(kHalves, kPanel)][kRows][kPanel];

  __forceinline__ void load(const TensorMap& map, int first_row, Head head, Barrier& barrier) {
#pragma unroll
    for (int panel = 0; panel < ceil_div(kHalves, kPanel); ++panel)
      copy_box(at[panel], map, panel * kPanel, first_row, head.inner, head.outer, barrier);
  }

  __forceinline__ u64 from(int row, int column) const {
    return descriptor<2 * kPanel, sizeof(at[0])>(at) +
           ((column / kPanel * kRows + row) * kPanel + column % kPanel) / 8;
  }
};

using Queries = Panels<kTileQueries, kWidth>;
struct Stage {
  Panels<kTileKeys, kWidth> keys;
  Panels<kTileKeys, kColumns> values;
};
struct Shared {
  Queries queries[kQuerySlots];  // As many as there may be tasks in the ring.
  Stage stages[kStages];
  Ring<kStages> ring;
};
static_assert(sizeof(Shared) <= kSharedBytes);

__forceinline__ int nth_task(int nth) { return blockIdx.x + nth * gridDim.x; }

/// Orders the loads for one step after another. A task's queries come with its first keys.
struct Feeder {
  Cursor<kStages> cursor;
  int nth = 0;
  int step = 0;

  __forceinline__ void feed(const Arguments& args, Shared& shared) {
    if (nth_task(nth) >= args.tasks || args.keys == 0) return;
    const Task task(args, nth_task(nth));
    if (threadIdx.x % kWarp == 0) {
      Stage& stage = shared.stages[cursor.stage];
      Barrier& full = shared.ring.claim(cursor, sizeof(Stage) + (step == 0 ? sizeof(Queries) : 0));
      if (step == 0)
        shared.queries[nth % kQuerySlots].load(args.q_map, task.first_query, q_head(args, task.batch), full);
      stage.keys.load(args.k_map, step * kTileKeys, k_head(args, task.batch), full);
      stage.values.load(args.v_map, step * kTileKeys, v_head(args, task.batch), full);
    }
    sync_warp();
    cursor.advance();
    if (++step < task.steps()) return;
    step = 0;
    ++nth;
  }
};

/// Takes in one tile of keys. `first_row` is the group's first among the queries.
template <bool kIsRest>
__forceinline__ void attend(const Arguments& args, const Queries& queries, int first_row, const Stage& stage,
                            SoftmaxRows& warp, int step) {
  constexpr int kKeys = kIsRest ? kRestKeys : kTileKeys;
  SoftmaxRows::Scores scores;
  begin_wgmmas();
  wgmma<f16, f16, false>(scores[0], queries.from(first_row, 0), stage.keys.from(0, 0));
#pragma unroll
  for (int depth = 16; depth < kWidth; depth += 16)
    wgmma<f16, f16>(scores[0], queries.from(first_row, depth), stage.keys.from(0, depth));
  commit_wgmmas();
  wait_for_wgmmas<0>();
  pin(scores[0]);

  // A warp beyond the last query has only zeros for scores, which will do for its weights.
  if (warp.first_query < args.queries) warp.weigh<kIsRest>(args, scores, step * kTileKeys);
  Words<4> weights[kKeys / 16];
#pragma unroll
  for (int key = 0; key < kKeys; key += 16) {
    weights[key / 16] = SoftmaxRows::fragment(scores, 0, key);
    pin(weights[key / 16].at);
  }

  pin(warp.sums[0]);
  begin_wgmmas();
#pragma unroll
  for (int key = 0; key < kKeys; key += 16)
    wgmma_by_rows(warp.sums[0], weights[key / 16], stage.values.from(key, 0));
  commit_wgmmas();
  wait_for_wgmmas<0>();
  pin(warp.sums[0]);
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    attention_wgmma(const __grid_constant__ Arguments args) {
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
  const int warp_number = warp_uniform(threadIdx.x / kWarp);
  const int first_row = warp_number / 4 * 64;
  const bool feeds = warp_number == kThreads / kWarp - 1;  // The likeliest to have no queries.

  let_next_kernel_start();
  if (threadIdx.x == 0) {
    prefetch_map(args.q_map);
    prefetch_map(args.k_map);
    prefetch_map(args.v_map);
    shared.ring.init(1, kThreads / kWarp);
    publish_barriers();
  }
  sync_block();
  wait_for_earlier_kernels();

  Feeder feeder;
#pragma unroll 1
  for (int step = 0; feeds && step < kLead; ++step) feeder.feed(args, shared);

  Cursor<kStages> cursor;
#pragma unroll 1
  for (int nth = 0; nth_task(nth) < args.tasks; ++nth) {
    const Task task(args, nth_task(nth));
    const Queries& queries = shared.queries[nth % kQuerySlots];
    const bool group_has_queries = task.first_query + first_row < args.queries;
    SoftmaxRows warp(task, warp_number);
    const auto take_step = [&](auto work) {
      if (feeds) feeder.feed(args, shared);
      shared.ring.wait_until_full(cursor);
      if (group_has_queries) work(shared.stages[cursor.stage]);
      sync_warp();
      release(shared.ring.empty[cursor.stage]);
      cursor.advance();
    };
#pragma unroll 1
    for (int step = 0; step < task.whole_steps; ++step)
      take_step([&](const Stage& stage) { attend<false>(args, queries, first_row, stage, warp, step); });
    if (task.has_rest)
      take_step(
          [&](const Stage& stage) { attend<true>(args, queries, first_row, stage, warp, task.whole_steps); });
    if (warp.first_query < args.queries) warp.finish(args);
  }
}
