// What the products on Hopper share. Two warps, one for each factor, feed shared memory through the copy
// engine, and groups of four warps multiply with `wgmma`.
//
// A block works through tiles until none is left, and its loads run ahead into the next tile. Its groups
// either share each tile or take turns, so that one's epilogue hides behind the other's products. When there
// are too few tiles to fill the GPU, the `kSplit` blocks of a cluster each take part of one tile's depth.
//
// The launcher provides `Left` and `Right`, the types of the factors. Only the instruction tells them apart.
// A kernel provides its shared memory, as a struct with a `Crew crew` and these functions:
//
//     static int steps(args);                          of a tile's depth, which the blocks of a cluster share
//     static void set_rows(args, sums, tile, slab);    for the group that starts at that slab of 64 rows
//     void init();                                     its barriers
//     void feed_left(args, work), feed_right(args, work);
//     void multiply(args, sums, work, nth, group);     the block's nth tile; it calls `crew.end_turn`
#pragma once

#include "fragments.cuh"
#include "product.cuh"
#include "ring.cuh"

constexpr int kConsumers = kGroups * kGroupThreads;
constexpr int kGroupsPerTile = kTakeTurns ? 1 : kGroups;
constexpr int kSlabs = kTileM / 64 / kGroupsPerTile;
constexpr int kRowBytes = kTileK * sizeof(Left);
constexpr int kRightBytes = kTileN * kRowBytes;
constexpr int kSlices = kRowBytes / 32;  // One `wgmma` deep.
constexpr int kTableWords = kTables * kTileN / 4;

constexpr int kFeederRegisters = kGroups == 2 ? 40 : 32;  // What the groups leave, if registers move.

using Sums = Fragments<kSlabs, kTileN>;

// With a split depth, block b of the cluster finishes the runs whose number is b modulo `kSplit`.
constexpr int kShareWords =
    kSplit == 1 ? 1 : ceil_div(Sums::kRuns, kSplit) * (kSplit - 1) * kLanes / 4 * kConsumers;

struct Crew {
  Words<4> shares[kShareWords];
  Words<4> tables[kConsumers / kWarp][larger(kTableWords, 1)];
  Barrier turn[2];
  Barrier shares_arrived;

  __forceinline__ void init(int part) {
    if constexpr (kTakeTurns) {
      for (Barrier& barrier : turn) init_barrier(barrier, 4);
    }
    if constexpr (kSplit > 1) {
      const int runs_here = ceil_div(Sums::kRuns - part, kSplit);
      init_barrier(shares_arrived, 1);
      arrive_expecting(shares_arrived, runs_here * (kSplit - 1) * kLanes * sizeof(Sum) * kConsumers);
    }
  }

  /// Lets the other group start, and waits for the last products.
  __forceinline__ void end_turn(Sums& sums, int group) {
    if constexpr (kTakeTurns) release(turn[group ^ 1]);
    wait_for_wgmmas<0>();
#pragma unroll
    for (auto& slab : sums.sums) pin(slab);
  }
};

/// What one block does.
struct Work {
  int part;
  int first_step;
  int steps;  // For each tile.

  __forceinline__ explicit Work(int all_steps)
      : part(blockIdx.x % kSplit),
        first_step(all_steps * part / kSplit),
        steps(all_steps % kSplit == 0 ? all_steps / kSplit : all_steps * (part + 1) / kSplit - first_step) {}

  static __forceinline__ int tile(int nth) {
    return blockIdx.x / kSplit + nth * (kPersistent ? gridDim.x : 0);
  }
  static __forceinline__ bool has_tile(const Arguments& args, int nth) {
    return kPersistent ? tile(nth) < args.tiles : nth == 0;
  }
};

__forceinline__ int first_slab_of(int group) { return kTakeTurns ? 0 : group * kSlabs; }

__forceinline__ u32 word_of(f32 sum) { return bits_of(sum); }
__forceinline__ u32 word_of(i32 sum) { return sum; }

/// Sends each run to the block that finishes it, and adds up those that come here.
__forceinline__ void exchange_shares(Crew& crew, Sums& sums, int part) {
  const auto place = [&](int run, int from, int lane) -> Words<4>& {
    const int sender = from - (from > run % kSplit);
    return crew
        .shares[((run / kSplit * (kSplit - 1) + sender) * kLanes + lane) / 4 * kConsumers + threadIdx.x];
  };
  wait_for_cluster();
#pragma unroll
  for (int i = 0; i < Sums::kRuns * kLanes; i += 4) {
    const int run = i / kLanes;
    Words<4> share;
#pragma unroll
    for (int j = 0; j < 4; ++j) share.at[j] = word_of(sums.sum(run, i % kLanes + j));
    if (run % kSplit != part) send(run % kSplit, place(run, part, i % kLanes), share, crew.shares_arrived);
  }
  wait(crew.shares_arrived, 0);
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

template <class Shared>
__forceinline__ void consume(const Arguments& args, Shared& shared, const Work& work, int group) {
  constexpr int kTurns = kTakeTurns ? kGroups : 1;
  Words<4>* const tables = shared.crew.tables[threadIdx.x / kWarp];
  int copied_panel = -1;
  for (int nth = kTakeTurns ? group : 0; Work::has_tile(args, nth); nth += kTurns) {
    const Tile tile = locate_tile(args, Work::tile(nth));
    Sums sums;
    sums.batch = tile.batch;
    sums.first_column = tile.column;
    Shared::set_rows(args, sums, tile, first_slab_of(group));
    sums.start(args, tile.panel, 0, work.part == 0);
    if (kTables > 0 && tile.panel != copied_panel) copy_tables(tables, tables_of(args, tile));
    copied_panel = tile.panel;
    if (nth < kTurns) wait_for_earlier_kernels();
    Sums::Operands operands;
    if constexpr (kFetchEarly) sums.fetch(args, operands);

    if (Shared::steps(args) >= kSplit || work.steps > 0) {
      if constexpr (kTakeTurns) wait(shared.crew.turn[group], (nth / 2 & 1) ^ (group == 0));
#pragma unroll
      for (auto& slab : sums.sums) pin(slab);
      shared.multiply(args, sums, work, nth, group);
    }
    if constexpr (kSplit > 1) exchange_shares(shared.crew, sums, work.part);
    if constexpr (kTables > 0) {
      wait_for_copies<0>();
      sync_warp();
    }
    sums.finish<kFetchEarly>(args, tables->at, operands, [&](int run) { return run % kSplit == work.part; });
  }
}

template <class Shared>
__forceinline__ void run_crew(const Arguments& args) {
  static_assert(sizeof(Shared) <= kSharedBytes);
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
  const Work work(Shared::steps(args));
  const int warp = warp_uniform(threadIdx.x / kWarp);
  const int group = warp / 4;

  let_next_kernel_start();
  if (warp == 4 * kGroups && is_elected()) {
    prefetch_map(args.a_map);
    shared.init();
    shared.crew.init(work.part);
    publish_barriers();
  }
  sync_block();
  if constexpr (kSplit > 1) arrive_in_cluster();

  if (group == kGroups) {
    if constexpr (kMoveRegisters) give_up_registers<kFeederRegisters>();
    if (warp % 4 == 0 && is_elected()) shared.feed_left(args, work);
    if (warp % 4 == 1 && is_elected()) shared.feed_right(args, work);
  } else {
    if constexpr (kMoveRegisters) claim_registers<kRegisters>();
    consume(args, shared, work, group);
  }
}
