// Convolution and matrix product on Hopper. Two warps, one for each factor, feed a ring of stages through the
// copy engine, and groups of four warps multiply them with `wgmma`.
//
// A block works through tiles until none is left, and its loads run ahead into the next tile. Its groups
// either share each tile or take turns, so that one's epilogue hides behind the other's products. When there
// are too few tiles to fill the GPU, the `kSplit` blocks of a cluster each take part of one tile's depth.
//
// The launcher provides `Left` and `Right`, the types of the factors. Only the instruction tells them apart.
#include "fragments.cuh"
#include "product.cuh"
#include "ring.cuh"

constexpr int kConsumers = kGroups * kGroupThreads;
constexpr int kGroupsPerTile = kTakeTurns ? 1 : kGroups;
constexpr int kSlabs = kTileM / 64 / kGroupsPerTile;
constexpr int kRowBytes = kTileK * sizeof(Left);
constexpr int kLeftBytes = kTileM * kRowBytes;
constexpr int kRightBytes = kTileN * kRowBytes;
constexpr int kSlices = kRowBytes / 32;  // One `wgmma` deep.
constexpr int kTableWords = kTables * kTileN / 4;

constexpr int kFeederRegisters = kGroups == 2 ? 40 : 32;  // What the groups leave, if registers move.

using Sums = Fragments<kSlabs, kTileN>;

// With a split depth, block b of the cluster finishes the runs whose number is b modulo `kSplit`.
constexpr int kShareWords =
    kSplit == 1 ? 1 : ceil_div(Sums::kRuns, kSplit) * (kSplit - 1) * kLanes / 4 * kConsumers;

struct Shared {
  struct alignas(1024) Stage {
    char left[kLeftBytes];
    char right[kRightBytes];
  } stages[kStages];
  Words<4> shares[kShareWords];
  Words<4> tables[kConsumers / kWarp][larger(kTableWords, 1)];
  Barrier full[kStages];
  Barrier empty[kStages];
  Barrier turn[2];
  Barrier shares_arrived;
};
static_assert(sizeof(Shared) <= kSharedBytes);

/// What one block does.
struct Work {
  int part;
  int first_step;
  int steps;  // For each tile.

  __forceinline__ explicit Work(const Arguments& args)
      : part(blockIdx.x % kSplit),
        first_step(args.steps * part / kSplit),
        steps(args.steps % kSplit == 0 ? args.steps / kSplit
                                       : args.steps * (part + 1) / kSplit - first_step) {}

  static __forceinline__ int tile(int nth) {
    return blockIdx.x / kSplit + nth * (kPersistent ? gridDim.x : 0);
  }
  static __forceinline__ bool has_tile(const Arguments& args, int nth) {
    return kPersistent ? tile(nth) < args.tiles : nth == 0;
  }
};

/// Waits until the cursor's stage is free, and announces `bytes` for it.
__forceinline__ Barrier& claim(Shared& shared, const Cursor& cursor, int bytes) {
  if (kWraps) wait(shared.empty[cursor.stage], cursor.lap ^ 1);
  arrive_expecting(shared.full[cursor.stage], bytes);
  return shared.full[cursor.stage];
}

/// Packed weights are constant, so they need not wait for the kernel before.
template <class Args>
__forceinline__ void feed_right(const Args& args, Shared& shared, const Work& work) {
  if constexpr (!kPacked) wait_for_earlier_kernels();
  Cursor cursor;
  for (int nth = 0; Work::has_tile(args, nth); ++nth) {
    const Tile tile = locate_tile(args, Work::tile(nth));
    const Right* const panel = args.b + (i64{tile.panel} * args.steps + work.first_step) * (kTileN * kTileK);
#pragma unroll 1
    for (int step = 0; step < work.steps; ++step, cursor.advance()) {
      char* const to = shared.stages[cursor.stage].right;
      if constexpr (kPacked) {
        const Right* const weights = panel + step * (kTileN * kTileK);
        if (step == kStages && nth == 0 && tile.row == 0)
          prefetch_to_l2(weights, (work.steps - step) * kRightBytes);
        copy_bulk(to, weights, kRightBytes, claim(shared, cursor, kRightBytes));
      } else {
        copy_box(to, args.b_map, (work.first_step + step) * kTileK, tile.column,
                 args.b_inner_stride ? tile.inner : 0, args.b_outer_stride ? tile.outer : 0,
                 claim(shared, cursor, kRightBytes));
      }
    }
  }
}

__forceinline__ void advance(const Arguments& args, Tap& tap) {
  tap.channel += kTileK;
  if (kTapsY * kTapsX == 1 || tap.channel < args.tap_depth) return;
  tap.channel = 0;
  tap.x += kDilationX;
  if (tap.x < kTapsX * kDilationX) return;
  tap.x = 0;
  tap.y += kDilationY;
}

__forceinline__ void feed_left(const Arguments& args, Shared& shared, const Work& work) {
  Cursor cursor;
  for (int nth = 0; Work::has_tile(args, nth); ++nth) {
    const Tile tile = locate_tile(args, Work::tile(nth));
    const Corner corner = locate_corner(args, tile.row);
    Tap tap = locate_tap(args, work.first_step * kTileK);
    if (nth == 0) wait_for_earlier_kernels();
#pragma unroll 1
    for (int step = 0; step < work.steps; ++step, cursor.advance(), advance(args, tap)) {
      char* const to = shared.stages[cursor.stage].left;
      const int channel = kOverlaps ? smaller(tap.channel, args.channels - kTileK) : tap.channel;
      Barrier& full = claim(shared, cursor, kLeftBytes);
      if constexpr (kGathers) {
        copy_patches(to, args.a_map, tile.inner * args.channels + channel, corner.x, corner.y, corner.image,
                     tap.x, tap.y, full);
      } else {
        copy_box(to, args.a_map, channel, tile.row, args.a_inner_stride ? tile.inner : 0,
                 args.a_outer_stride ? tile.outer : 0, full);
      }
    }
  }
}

template <int kCount>
__forceinline__ void multiply_slices(Sums& sums, u64 left, u64 right) {
  begin_wgmmas();
#pragma unroll
  for (int slice = 0; slice < kCount; ++slice) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab)
      wgmma<Left, Right>(sums.sums[slab], left + slab * 4 * kRowBytes + 2 * slice, right + 2 * slice);
  }
  commit_wgmmas();
}

/// Multiplies the work's stages, at least one. Each tap's last has channels in only `kLastSlices` slices: its
/// first, or its last if it overlaps the step before.
__forceinline__ void multiply(const Arguments& args, Shared& shared, Sums& sums, int group, Cursor cursor,
                              const Work& work) {
  const int steps_per_tap = args.tap_depth / kTileK;
  int left_in_tap = steps_per_tap - work.first_step % steps_per_tap;
  constexpr u32 kStageUnits = sizeof(Shared::Stage) / 16;  // As descriptors count.
  const u64 first_left =
      descriptor<kRowBytes>(shared.stages[0].left + (kTakeTurns ? 0 : group * kSlabs * 64 * kRowBytes));
  const u64 first_right = descriptor<kRowBytes>(shared.stages[0].right);
  u32 previous = 0;
#pragma unroll
  for (auto& slab : sums.sums) pin(slab);
#pragma unroll 1
  for (int step = 0; step == 0 || step < work.steps; ++step, cursor.advance()) {
    const u64 left = first_left + cursor.stage * kStageUnits;
    const u64 right = first_right + cursor.stage * kStageUnits;
    wait(shared.full[cursor.stage], cursor.lap);
    if (kLastSlices == kSlices || --left_in_tap > 0) {
      multiply_slices<kSlices>(sums, left, right);
    } else {
      constexpr int kSkipped = kOverlaps ? 2 * (kSlices - kLastSlices) : 0;
      multiply_slices<kLastSlices>(sums, left + kSkipped, right + kSkipped);
      left_in_tap = steps_per_tap;
    }
    if constexpr (kWraps) {
      wait_for_wgmmas<1>();
      if (step > 0) release(shared.empty[previous]);
      previous = cursor.stage;
    }
  }
  if constexpr (kTakeTurns) release(shared.turn[group ^ 1]);
  wait_for_wgmmas<0>();
#pragma unroll
  for (auto& slab : sums.sums) pin(slab);
  if constexpr (kPersistent) release(shared.empty[previous]);
}

__forceinline__ u32 word_of(f32 sum) { return bits_of(sum); }
__forceinline__ u32 word_of(i32 sum) { return sum; }

/// Sends each run to the block that finishes it, and adds up those that come here.
__forceinline__ void exchange_shares(Shared& shared, Sums& sums, int part) {
  const auto place = [&](int run, int from, int lane) -> Words<4>& {
    const int sender = from - (from > run % kSplit);
    return shared
        .shares[((run / kSplit * (kSplit - 1) + sender) * kLanes + lane) / 4 * kConsumers + threadIdx.x];
  };
  wait_for_cluster();
#pragma unroll
  for (int i = 0; i < Sums::kRuns * kLanes; i += 4) {
    const int run = i / kLanes;
    Words<4> share;
#pragma unroll
    for (int j = 0; j < 4; ++j) share.at[j] = word_of(sums.sum(run, i % kLanes + j));
    if (run % kSplit != part) send(run % kSplit, place(run, part, i % kLanes), share, shared.shares_arrived);
  }
  wait(shared.shares_arrived, 0);
#pragma unroll
  for (int i = 0; i < Sums::kRuns * kLanes; i += 4) {
    const int run = i / kLanes;
    if (run % kSplit != part) continue;
#pragma unroll
    for (int from = 0; from < kSplit; ++from) {
      if (from == run % kSplit) continue;
      const Words<4> share = place(run, from, i % kLanes);
#pragma unroll
      for (int j = 0; j < 4; ++j) sums.sum(run, i % kLanes + j) += Sum(Run<Sum, 1>{share.at[j]}[0]);
    }
  }
}

/// Each warp copies a panel's tables for itself while it multiplies, so its epilogue never waits for them.
__forceinline__ void copy_tables(Words<4>* to, const u32* from) {
  sync_warp();
#pragma unroll
  for (int i = threadIdx.x % kWarp; i < kTableWords; i += kWarp) copy_async(to + i, from + 4 * i);
  commit_copies();
}

__forceinline__ void consume(const Arguments& args, Shared& shared, const Work& work, int group) {
  constexpr int kTurns = kTakeTurns ? kGroups : 1;
  const int first_row = (kTakeTurns ? 0 : group * kSlabs * 64) + threadIdx.x % kGroupThreads / kWarp * 16;
  Words<4>* const tables = shared.tables[threadIdx.x / kWarp];
  int copied_panel = -1;
  for (int nth = kTakeTurns ? group : 0; Work::has_tile(args, nth); nth += kTurns) {
    const Tile tile = locate_tile(args, Work::tile(nth));
    Sums sums;
    sums.batch = tile.batch;
    sums.first_column = tile.column;
    sums.set_rows(args, tile.row + first_row, 64);
    sums.start(args, tile.panel, 0, work.part == 0);
    if (kTables > 0 && tile.panel != copied_panel) copy_tables(tables, tables_of(args, tile));
    copied_panel = tile.panel;
    if (nth < kTurns) wait_for_earlier_kernels();
    Sums::Operands operands;
    if constexpr (kFetchEarly) sums.fetch(args, operands);

    if (args.steps >= kSplit || work.steps > 0) {
      if constexpr (kTakeTurns) wait(shared.turn[group], (nth / 2 & 1) ^ (group == 0));
      multiply(args, shared, sums, group, Cursor::after(nth * work.steps), work);
    }
    if constexpr (kSplit > 1) exchange_shares(shared, sums, work.part);
    if constexpr (kTables > 0) {
      wait_for_copies<0>();
      sync_warp();
    }
    sums.finish<kFetchEarly>(args, tables->at, operands, [&](int run) { return run % kSplit == work.part; });
  }
}

__forceinline__ void init_barriers(Shared& shared, int part) {
#pragma unroll
  for (int stage = 0; stage < kStages; ++stage) {
    init_barrier(shared.full[stage], 2);
    if constexpr (kWraps) init_barrier(shared.empty[stage], 4 * kGroupsPerTile);
  }
  if constexpr (kTakeTurns) {
    for (Barrier& turn : shared.turn) init_barrier(turn, 4);
  }
  if constexpr (kSplit > 1) {
    const int runs_here = ceil_div(Sums::kRuns - part, kSplit);
    init_barrier(shared.shares_arrived, 1);
    arrive_expecting(shared.shares_arrived, runs_here * (kSplit - 1) * kLanes * sizeof(Sum) * kConsumers);
  }
  publish_barriers();
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    product_wgmma(const __grid_constant__ Arguments args) {
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
  const Work work(args);
  const int warp = warp_uniform(threadIdx.x / kWarp);
  const int group = warp / 4;

  let_next_kernel_start();
  if (warp == 4 * kGroups && is_elected()) {
    prefetch_map(args.a_map);
    init_barriers(shared, work.part);
  }
  sync_block();
  if constexpr (kSplit > 1) arrive_in_cluster();

  if (group == kGroups) {
    if constexpr (kMoveRegisters) give_up_registers<kFeederRegisters>();
    if (warp % 4 == 0 && is_elected()) feed_left(args, shared, work);
    if (warp % 4 == 1 && is_elected()) feed_right(args, shared, work);
  } else {
    if constexpr (kMoveRegisters) claim_registers<kRegisters>();
    consume(args, shared, work, group);
  }
}
