// Convolution over patches on Hopper. Each slab is 8x8 pixels. The swizzle depends only on the address, so a
// view of the patch may start at any pixel.
//
// The weights have a ring of their own. If it holds them all, they stay from one tile to the next.
#include "crew.cuh"
#include "patches.cuh"

constexpr int kPlaneBytes = kLines * kPitch * kRowBytes;

struct alignas(1024) PatchPlane {
  char pixels[kPlaneBytes];
};

// These two count bytes within a patch.
constexpr int slab_offset(int slab) {
  return (slab / kStripsAcross * kStrideY * kPitch + slab % kStripsAcross) * kStripWidth * kRowBytes;
}
constexpr int tap_offset(int tap) {
  const int x = tap % kTapsX * kDilationX;
  return x % kStrideX * sizeof(PatchPlane) + (tap / kTapsX * kDilationY * kPitch + x / kStrideX) * kRowBytes;
}

struct Shared {
  PatchPlane patches[kPatches][kStrideX];
  char weights[kStages][kTapsPerStage][kRightBytes];
  Crew crew;
  Ring<kPatches, kWraps> patch_ring;
  Ring<kStages, kStreamsWeights> weight_ring;

  static __forceinline__ int steps(const Arguments& args) { return args.tap_depth / kTileK; }

  static __forceinline__ void set_rows(const Arguments& args, Sums& sums, const Tile& tile, int first_slab) {
    const Corner first = locate_rectangle(args, tile);
#pragma unroll
    for (int i = 0; i < Sums::kRows; ++i) {
      const int slab = first_slab + i / 2;
      const int y = slab / kStripsAcross * kStripWidth + threadIdx.x % kGroupThreads / kWarp * 2 + i % 2;
      sums.rows[i / 2][i % 2] =
          row_in_rectangle(args, first, y, slab % kStripsAcross * kStripWidth + Sums::row_in_slab(0));
    }
  }

  __forceinline__ void init() {
    patch_ring.init(1, 4 * kGroupsPerTile);
    weight_ring.init(1, 4 * kGroupsPerTile);
  }

  __forceinline__ void feed_left(const Arguments& args, const Work& work) {
    Cursor<kPatches> cursor;
    for (int nth = 0; Work::has_tile(args, nth); ++nth) {
      const Tile tile = locate_tile(args, Work::tile(nth));
      const Corner first = locate_rectangle(args, tile);
      if (nth == 0) wait_for_earlier_kernels();
#pragma unroll 1
      for (int step = 0; step < work.steps; ++step, cursor.advance()) {
        Barrier& full = patch_ring.claim(cursor, kStrideX * kPlaneBytes);
#pragma unroll
        for (int plane = 0; plane < kStrideX; ++plane)
          copy_box(&patches[cursor.stage][plane], args.a_map,
                   tile.inner * args.channels + (work.first_step + step) * kTileK,
                   first.x * kStrideX - args.pad_left + plane, first.y * kStrideY - args.pad_top, first.image,
                   full);
      }
    }
  }

  /// Weights are constant, so they need not wait for the kernel before.
  __forceinline__ void feed_right(const Arguments& args, const Work& work) {
    constexpr int kWeightsPerTap = kTileN * kTileK;
    Cursor<kStages> cursor;
    for (int nth = 0; kStreamsWeights ? Work::has_tile(args, nth) : nth == 0; ++nth) {
      const Tile tile = locate_tile(args, Work::tile(nth));
      const Right* from = args.b + (i64{tile.panel} * args.steps + work.first_step * kTaps) * kWeightsPerTap;
      if (kStreamsWeights && nth == 0 && tile.row_tile == 0)
        prefetch_to_l2(from, work.steps * kTaps * kRightBytes);
#pragma unroll 1
      for (int tap = 0; tap < work.steps * kTaps; tap += kTapsPerStage, cursor.advance())
        copy_bulk(weights[cursor.stage], from + tap * kWeightsPerTap, sizeof(weights[0]),
                  weight_ring.claim(cursor, sizeof(weights[0])));
    }
  }

  /// Where a group is in the two rings, and the stages that its latest products read.
  struct Progress {
    Cursor<kPatches> patch;
    Cursor<kStages> stage;
    u32 last_patch = 0;
    u32 last_stage = 0;
  };

  template <int kCount>
  __forceinline__ void multiply_patch(Sums& sums, u64 first_left, Progress& at, bool is_first) {
    const u64 left = first_left + at.patch.stage * (sizeof(patches[0]) / 16);
    patch_ring.wait_until_full(at.patch);
#pragma unroll
    for (int first = 0; first < kTaps; first += kTapsPerStage) {
      const u64 right = descriptor<kRowBytes>(weights) + at.stage.stage * (sizeof(weights[0]) / 16);
      weight_ring.wait_until_full(at.stage);
      begin_wgmmas();
#pragma unroll
      for (int i = 0; i < kTapsPerStage * kCount * kSlabs; ++i) {
        const int tap = i / kSlabs / kCount;
        const int byte = i / kSlabs % kCount * 32;
        wgmma<Left, Right>(sums.sums[i % kSlabs],
                           left + (slab_offset(i % kSlabs) + tap_offset(first + tap) + byte) / 16,
                           right + (tap * kRightBytes + byte) / 16);
      }
      commit_wgmmas();
      if (kStreamsWeights || (kWraps && first == 0)) wait_for_wgmmas<1>();
      if (kStreamsWeights && (first > 0 || !is_first)) release(weight_ring.empty[at.last_stage]);
      if (kWraps && first == 0 && !is_first) release(patch_ring.empty[at.last_patch]);
      at.last_stage = at.stage.stage;
      at.stage.advance();
    }
    at.last_patch = at.patch.stage;
    at.patch.advance();
  }

  /// The last step has channels in only its first `kLastSlices` slices.
  __forceinline__ void multiply(const Arguments& args, Sums& sums, const Work& work, int nth, int group) {
    const u64 left =
        descriptor<kRowBytes, 16, kStrideY * kPitch>(patches) + slab_offset(first_slab_of(group)) / 16;
    Progress at = {Cursor<kPatches>::after(nth * work.steps),
                   Cursor<kStages>::after(kStreamsWeights ? nth * work.steps * (kTaps / kTapsPerStage) : 0)};
#pragma unroll 1
    for (int step = 0; step == 0 || step < work.steps; ++step) {
      if (kLastSlices == kSlices || work.first_step + step + 1 < steps(args)) {
        multiply_patch<kSlices>(sums, left, at, step == 0);
      } else {
        multiply_patch<kLastSlices>(sums, left, at, step == 0);
      }
    }
    crew.end_turn(sums, group);
    if constexpr (kPersistent) release(patch_ring.empty[at.last_patch]);
    if constexpr (kPersistent && kStreamsWeights) release(weight_ring.empty[at.last_stage]);
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    halo_wgmma(const __grid_constant__ Arguments args) {
  run_crew<Shared>(args);
}
