// A thread pools one channel of one bin. Neighbouring threads read neighbouring elements.
#include "grid.cuh"
#include "roi_samples.cuh"

__forceinline__ Real pool(const Arguments& args, i64 region, i64 channel, i64 row, i64 column) {
  const i64 picture = pictures_at(args, region);
  if (picture < 0 || picture >= args.batch) return 0;
  const Samples rows(regions_at(args, region, 0), regions_at(args, region, 2), args.rows, row, args.height);
  const Samples columns(regions_at(args, region, 1), regions_at(args, region, 3), args.columns, column,
                        args.width);

  Real total = kAverages ? 0 : float_from_bits(0xff800000);
  i64 met = 0;
#pragma unroll 1
  for (i64 i = rows.begin; i < rows.end; ++i) {
    const auto y = rows.at(i);
#pragma unroll 1
    for (i64 j = columns.begin; y.is_near && j < columns.end; ++j) {
      const auto x = columns.at(j);
      if (!x.is_near) continue;
      ++met;
#pragma unroll
      for (int corner = 0; corner < 4; ++corner) {
        const bool down = corner / 2 == 1;
        const bool right = corner % 2 == 1;
        const Real weight = (down ? y.fraction : 1 - y.fraction) * (right ? x.fraction : 1 - x.fraction);
        const Real value =
            weight * widen(x_at(args, picture, channel, down ? y.high : y.low, right ? x.high : x.low));
        total = kAverages ? total + value : fn::max(total, value);
      }
    }
  }
  if (kAverages) return total / fn::max(Real(rows.count) * Real(columns.count), Real(1));
  return met > 0 && quotient(met, rows.count) == columns.count ? total : fn::max(total, Real(0));
}

extern "C" __global__ void __launch_bounds__(kThreads, 1) roi_align(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  const i64 bins = i64(args.rows) * args.columns;
  const i64 channels = args.channels;
  for_each_item(args.count * channels * bins, [&](i64 item) {
    const i64 region = quotient(item, channels * bins);
    const i64 channel = rest(kChannelsLast ? item : quotient(item, bins), channels);
    const i64 bin = rest(kChannelsLast ? quotient(item, channels) : item, bins);
    const i64 row = quotient<i64>(bin, args.columns);
    const i64 column = rest<i64>(bin, args.columns);
    out_at(args, region, channel, row, column) = convert<Stored>(pool(args, region, channel, row, column));
  });
}
