// Convolution and matrix product on Hopper. Each step brings a tile of both factors, so a convolution fetches
// its input once for each tap.
#include "crew.cuh"

constexpr int kLeftBytes = kTileM * kRowBytes;

__forceinline__ void advance(const Arguments& args, Tap& tap) {
  tap.channel += kTileK;
  if (kTapsY * kTapsX == 1 || tap.channel < args.tap_depth) return;
  tap.channel = 0;
  tap.x += kDilationX;
  if (tap.x < kTapsX * kDilationX) return;
  tap.x = 0;
  tap.y += kDilationY;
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

struct Shared {
  struct alignas(1024) Stage {
    char left[kLeftBytes];
    char right[kRightBytes];
  } stages[kStages];
  Crew crew;
  Ring<kStages, kWraps> ring;

  static __forceinline__ int steps(const Arguments& args) { return args.steps; }

  static __forceinline__ void set_rows(const Arguments& args, Sums& sums, const Tile& tile, int slab) {
    sums.set_rows(args, tile.row + slab * 64 + threadIdx.x % kGroupThreads / kWarp * 16, 64);
  }

  __forceinline__ void init() { ring.init(2, 4 * kGroupsPerTile); }

  /// Packed weights are constant, so they need not wait for the kernel before.
  template <class Args>
  __forceinline__ void feed_right(const Args& args, const Work& work) {
    if constexpr (!kPacked) wait_for_earlier_kernels();
    Cursor<kStages> cursor;
    for (int nth = 0; Work::has_tile(args, nth); ++nth) {
      const Tile tile = locate_tile(args, Work::tile(nth));
      const Right* const panel =
          args.b + (i64{tile.panel} * args.steps + work.first_step) * (kTileN * kTileK);
#pragma unroll 1
      for (int step = 0; step < work.steps; ++step, cursor.advance()) {
        char* const to = stages[cursor.stage].right;
        if constexpr (kPacked) {
          const Right* const weights = panel + step * (kTileN * kTileK);
          if (step == kStages && nth == 0 && tile.row == 0)
            prefetch_to_l2(weights, (work.steps - step) * kRightBytes);
          copy_bulk(to, weights, kRightBytes, ring.claim(cursor, kRightBytes));
        } else {
          copy_box(to, args.b_map, (work.first_step + step) * kTileK, tile.column,
                   args.b_inner_stride ? tile.inner : 0, args.b_outer_stride ? tile.outer : 0,
                   ring.claim(cursor, kRightBytes));
        }
      }
    }
  }

  __forceinline__ void feed_left(const Arguments& args, const Work& work) {
    Cursor<kStages> cursor;
    for (int nth = 0; Work::has_tile(args, nth); ++nth) {
      const Tile tile = locate_tile(args, Work::tile(nth));
      const Corner corner = locate_corner(args, tile.row);
      Tap tap = locate_tap(args, work.first_step * kTileK);
      if (nth == 0) wait_for_earlier_kernels();
#pragma unroll 1
      for (int step = 0; step < work.steps; ++step, cursor.advance(), advance(args, tap)) {
        char* const to = stages[cursor.stage].left;
        const int channel = kOverlaps ? smaller(tap.channel, args.channels - kTileK) : tap.channel;
        Barrier& full = ring.claim(cursor, kLeftBytes);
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

  /// At least one step. Each tap's last has channels in only `kLastSlices` slices: its first, or its last if
  /// it overlaps the step before.
  __forceinline__ void multiply(const Arguments& args, Sums& sums, const Work& work, int nth, int group) {
    const int steps_per_tap = args.tap_depth / kTileK;
    int left_in_tap = steps_per_tap - work.first_step % steps_per_tap;
    constexpr u32 kStageUnits = sizeof(Stage) / 16;  // As descriptors count.
    const u64 first_left = descriptor<kRowBytes>(stages[0].left + first_slab_of(group) * 64 * kRowBytes);
    const u64 first_right = descriptor<kRowBytes>(stages[0].right);
    auto cursor = Cursor<kStages>::after(nth * work.steps);
    u32 previous = 0;
#pragma unroll 1
    for (int step = 0; step == 0 || step < work.steps; ++step, cursor.advance()) {
      const u64 left = first_left + cursor.stage * kStageUnits;
      const u64 right = first_right + cursor.stage * kStageUnits;
      ring.wait_until_full(cursor);
      if (kLastSlices == kSlices || --left_in_tap > 0) {
        multiply_slices<kSlices>(sums, left, right);
      } else {
        constexpr int kSkipped = kOverlaps ? 2 * (kSlices - kLastSlices) : 0;
        multiply_slices<kLastSlices>(sums, left + kSkipped, right + kSkipped);
        left_in_tap = steps_per_tap;
      }
      if constexpr (kWraps) {
        wait_for_wgmmas<1>();
        if (step > 0) release(ring.empty[previous]);
        previous = cursor.stage;
      }
    }
    crew.end_turn(sums, group);
    if constexpr (kPersistent) release(ring.empty[previous]);
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    product_wgmma(const __grid_constant__ Arguments args) {
  run_crew<Shared>(args);
}
