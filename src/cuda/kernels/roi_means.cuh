// The means of a region's bins, for pixels whose channels lie side by side. A block takes `kChannels` of one
// region. A mean is separable, so the block first lists the weight of each row and of each column in each
// bin. A thread then sums `kLanes` channels of one bin, and the results leave through shared memory in the
// output's order.
#include "roi_samples.cuh"

constexpr int kBins = kRows * kColumns;
constexpr int kGroups = 8;  // Of lanes. Together they read one line of the cache.

struct alignas(2 * sizeof(Offset)) Tap {
  Offset offset;
  f32 weight;
};

/// The pixels that each of `kCount` bins reads along one axis.
template <int kCount, int kMost>
struct Taps {
  Tap at[kCount][kMost];
  int counts[kCount];

  __forceinline__ void list(int bin, const Samples& samples, Offset stride) {
    int count = 0;
    // Samples move one way, so a pixel that is listed already is one of the last two.
    const auto add = [&](i64 pixel, f32 weight) {
      const Tap tap = {Offset(pixel) * stride, weight / f32(samples.count)};
      if (count > 0 && at[bin][count - 1].offset == tap.offset) {
        at[bin][count - 1].weight += tap.weight;
      } else if (count > 1 && at[bin][count - 2].offset == tap.offset) {
        at[bin][count - 2].weight += tap.weight;
      } else {
        at[bin][count++] = tap;
      }
    };
#pragma unroll 1
    for (i64 i = samples.begin; i < samples.end; ++i) {
      const auto near = samples.at(i);
      if (!near.is_near) continue;
      add(near.low, 1 - near.fraction);
      add(near.high, near.fraction);
    }
    counts[bin] = count;
  }
};

struct Workspace {
  alignas(16) Stored tile[kChannels * kBins];
  Taps<kRows, kRowTaps> rows;
  Taps<kColumns, kColumnTaps> columns;
};
static_assert(sizeof(Workspace) <= kSharedBytes);

__forceinline__ void list_taps(const Arguments& args, Workspace& space, i64 region) {
  // A warp for each axis, so that neither waits for the other.
  const int axis = threadIdx.x / kWarp;
  if (axis > 1) return;
  const f32 start = regions_at(args, region, axis);
  const f32 extent = regions_at(args, region, axis + 2);
  for (int bin = threadIdx.x % kWarp; bin < (axis == 0 ? kRows : kColumns); bin += kWarp) {
    if (axis == 0) {
      space.rows.list(bin, Samples(start, extent, kRows, bin, args.height), args.x_stride2);
    } else {
      space.columns.list(bin, Samples(start, extent, kColumns, bin, args.width), args.x_stride3);
    }
  }
}

__forceinline__ void sum_bins(const Arguments& args, Workspace& space, i64 picture, i64 first, int channels) {
  const bool exists = picture >= 0 && picture < args.batch;
  for (int item = threadIdx.x; item < kChannels / kLanes * kBins; item += kThreads) {
    const int channel = (item / (kGroups * kBins) * kGroups + item % kGroups) * kLanes;
    if (channel >= channels) continue;
    const int bin = item / kGroups % kBins;
    const int row = bin / kColumns;
    const int column = bin % kColumns;
    const int lanes = kHasWholeRuns ? kLanes : smaller(kLanes, channels - channel);
    const int row_taps = exists ? space.rows.counts[row] : 0;
    const int column_taps = space.columns.counts[column];
    const auto* const pixels = args.x + (exists ? picture : 0) * args.x_stride0 + first + channel;

    f32 totals[kLanes] = {};
#pragma unroll 1
    for (int i = 0; i < row_taps; ++i) {
      const Tap y = space.rows.at[row][i];
#pragma unroll 2
      for (int j = 0; j < column_taps; ++j) {
        const Tap x = space.columns.at[column][j];
        const auto run = load_run<kLanes, 16>(pixels + (y.offset + x.offset), lanes);
        const f32 weight = y.weight * x.weight;
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane)
          totals[lane] = fn::multiply_add(weight, run[lane], totals[lane]);
      }
    }
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane)
      space.tile[(channel + lane) * kBins + bin] = convert<Stored>(totals[lane]);
  }
}

__forceinline__ void store_tile(const Arguments& args, const Workspace& space, i64 region, i64 first,
                                int channels) {
  if constexpr (kStoresVectors) {
    auto* const to = reinterpret_cast<Words<4>*>(&out_at(args, region, first, 0, 0));
    for (int i = threadIdx.x; i < channels * kBins * int(sizeof(Stored)) / 16; i += kThreads)
      to[i] = reinterpret_cast<const Words<4>*>(space.tile)[i];
  } else {
    for (int i = threadIdx.x; i < kChannels * kBins; i += kThreads) {
      const int channel = kStoresPixels ? i % kChannels : i / kBins;
      const int bin = kStoresPixels ? i / kChannels : i % kBins;
      if (channel < channels)
        out_at(args, region, first + channel, bin / kColumns, bin % kColumns) =
            space.tile[channel * kBins + bin];
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 4) roi_means(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  Workspace& space = *reinterpret_cast<Workspace*>(shared_memory());
  const i64 region = quotient<u32>(blockIdx.x, args.parts);
  const i64 first = i64(rest<u32>(blockIdx.x, args.parts)) * kChannels;
  const int channels = int(fn::min<i64>(args.channels - first, kChannels));
  const i64 picture = pictures_at(args, region);
  list_taps(args, space, region);
  sync_block();
  sum_bins(args, space, picture, first, channels);
  sync_block();
  store_tile(args, space, region, first, channels);
}
