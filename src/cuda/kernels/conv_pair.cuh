// A pointwise convolution and the depthwise one after it. A block takes `kSlice` channels of a rectangle of
// the output. First its warps multiply the patch of input under that rectangle with `mma.sync`, and leave the
// result in shared memory. Then each thread slides the filter over a tile of its own.
//
// The input goes from global memory straight into fragments: the weights' depth is shuffled so that what a
// thread needs of a pixel is runs of `kChunk` neighbouring channels. A warp multiplies `kTogether` slabs of
// 16 pixels by each load of the weights.
//
// The launcher provides `activate`, the pointwise convolution's epilogue.
#include "sliding.cuh"

constexpr int kWarps = kThreads / kWarp;
constexpr int kPatchY = (kBlockY - 1) * kStrideY + kTapsY;
constexpr int kPatchX = (kBlockX - 1) * kStrideX + kTapsX;
constexpr int kSlabs = ceil_div(kPatchY * kPatchX, 16);
constexpr int kTurns = ceil_div(kSlabs, kWarps);
constexpr int kChunks = ceil_div(kDepth, 4 * kChunk);
constexpr int kSteps = kChunks * kChunk / 4;

// A thread's sums are runs of `kStoreLanes` channels, as in fragments.cuh, and four threads' are a band.
constexpr int kBand = 4 * kStoreLanes;
constexpr int kBands = kSlice / kBand;
constexpr int kWeightChunks = kSteps * kSlice / 16 * kWarp;

struct Shared {
  Words<4> weights[kWeightChunks];            // Packed as each lane will hold them.
  f16 patch[kBands][16 * kSlabs + 1][kBand];  // The spare pixel puts the bands in different banks.
};
static_assert(sizeof(Shared) <= kSharedBytes);

/// The rows of the patch that this thread has a share in: two of each slab that its warp takes.
struct Expander {
  static constexpr int kRows = 2 * kTurns;

  Run<f32, kStoreLanes> biases[kBands];
  Run<f16, kChunk> pixels[kRows][kChunks];
  bool is_inside[kRows];

  static __forceinline__ int slab_of(int turn) { return turn * kWarps + threadIdx.x / kWarp; }
  static __forceinline__ int place_of(int row) {
    return slab_of(row / 2) * 16 + row % 2 * 8 + threadIdx.x % kWarp / 4;
  }

  __forceinline__ Expander(const Arguments& args, int slice) {
#pragma unroll
    for (int band = 0; band < kBands; ++band)
      biases[band] = load_run<kStoreLanes, 16>(args.pointwise_bias + slice * kSlice + band * kBand +
                                               threadIdx.x % 4 * kStoreLanes);
  }

  __forceinline__ void load(const Arguments& args, int image, int top, int left) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const u32 place = place_of(row);
      const int y = top + place / kPatchX;
      const int x = left + place % kPatchX;
      is_inside[row] = place < kPatchY * kPatchX && u32(y) < args.in_height && u32(x) < args.in_width;
      const f16* const pixel =
          args.input + (image * args.image_stride + y * args.y_stride + x * args.x_stride);
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const int channel = (chunk * 4 + threadIdx.x % 4) * kChunk;
        const int count = kDepth % kChunk == 0 ? kChunk : smaller(kChunk, kDepth - channel);
        pixels[row][chunk] = is_inside[row] && channel < kDepth
                                 ? load_run<kChunk, 2 * kChunk>(pixel + channel, count)
                                 : Run<f16, kChunk>{};
      }
    }
  }

  __forceinline__ void expand(const Arguments& args, Shared& shared) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; turn += kTogether) {
      if (turn >= kSlabs / kWarps && slab_of(turn) >= kSlabs) break;
      float sums[kTogether][kSlice / 2];
#pragma unroll
      for (int i = 0; i < kTogether * kSlice / 2; ++i) {
        const int nth = i / kTogether;
        sums[i % kTogether][nth] = biases[nth / (2 * kStoreLanes)][nth % (2 * kStoreLanes) / 4 * 2 + nth % 2];
      }
      multiply(shared, sums, turn);
#pragma unroll
      for (int i = 0; i < 2 * kTogether; ++i) {
        if (i < 2 || slab_of(turn + 1) < kSlabs) store(args, shared, sums[i / 2] + i % 2 * 2, 2 * turn + i);
      }
    }
  }

 private:
  __forceinline__ void multiply(const Shared& shared, float (&sums)[kTogether][kSlice / 2], int turn) const {
#pragma unroll
    for (int i = 0; i < kSteps * kSlice / 16; ++i) {
      const int step = i / (kSlice / 16);
      const int pair = i % (kSlice / 16);
      const Words<4> b = shared.weights[i * kWarp + threadIdx.x % kWarp];
#pragma unroll
      for (int slab = 0; slab < kTogether; ++slab) {
        const u32* const upper = pixels[2 * (turn + slab)][step * 4 / kChunk].words + step * 4 % kChunk / 2;
        const u32* const lower =
            pixels[2 * (turn + slab) + 1][step * 4 / kChunk].words + step * 4 % kChunk / 2;
        const Words<4> a = {{upper[0], lower[0], upper[1], lower[1]}};
        mma_16x8<f16, f16>(&sums[slab][pair * 8], a, b.at[0], b.at[1]);
        mma_16x8<f16, f16>(&sums[slab][pair * 8 + 4], a, b.at[2], b.at[3]);
      }
    }
  }

  /// The depthwise filter's padding is zero, whatever the bias and the activation would make of no input.
  __forceinline__ void store(const Arguments& args, Shared& shared, const float* sums, int row) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      Words<kStoreLanes / 2> halves;
#pragma unroll
      for (int i = 0; i < kStoreLanes / 2; ++i) {
        const float* const pair = sums + band * 2 * kStoreLanes + 4 * i;
        const u32 word = pack_halves(activate(args, pair[0]), activate(args, pair[1]));
        halves.at[i] = is_inside[row] ? word : 0;
      }
      reinterpret_cast<decltype(halves)*>(shared.patch[band][place_of(row)])[threadIdx.x % 4] = halves;
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    conv_pair(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
  const int slice = blockIdx.x % args.slices;  // Neighbouring blocks share their input.
  const u32 block = blockIdx.x / args.slices;
  const int image = block / args.blocks_x / args.blocks_y;
  const int first_y = block / args.blocks_x % args.blocks_y * kBlockY;
  const int first_x = block % args.blocks_x * kBlockX;

  const u32 tile = threadIdx.x / (kSlice / kLanes);
  const int own_channel = threadIdx.x % (kSlice / kLanes) * kLanes;
  const int own_y = tile / (kBlockX / kTileX) * kTileY;
  const int own_x = tile % (kBlockX / kTileX) * kTileX;
  const int channel = slice * kSlice + own_channel;

  for (int chunk = threadIdx.x; chunk < kWeightChunks; chunk += kThreads)
    copy_async(&shared.weights[chunk], args.pointwise_weights + (slice * kWeightChunks + chunk) * 8);
  commit_copies();
  Expander expander(args, slice);
  const Item item(args, smaller(channel, args.channels - kLanes), image, first_y + own_y, first_x + own_x);

  wait_for_earlier_kernels();
  expander.load(args, image, first_y * kStrideY - args.pad_top, first_x * kStrideX - args.pad_left);
  wait_for_copies<0>();
  sync_block();
  expander.expand(args, shared);
  sync_block();
  if (own_y >= kBlockY || channel >= args.channels || item.out_y >= args.out_height ||
      item.out_x >= args.out_width)
    return;

  const f16* const corner =
      &shared.patch[own_channel / kBand][own_y * kStrideY * kPatchX + own_x * kStrideX][own_channel % kBand];
  Slider slider;
  slider.slide(args, item, [&](Line& line, int dy) {
#pragma unroll
    for (int dx = 0; dx < kSpanX; ++dx)
      line[dx] = load_run<kLanes, kRunBytes>(corner + (dy * kPatchX + dx) * kBand);
  });
}
