// A tensor's extremes and the counts of its magnitudes, as ops/histogram.h defines them. The passes clear the
// output, find the extremes, and count. The atomics are on integers, so every run gives the same bits.
#include "grid.cuh"

constexpr int kBins = 1 << kBinsLog2;
constexpr int kExtremes = 2;

__forceinline__ u32* out_at(const Arguments& args, i64 index) { return args.out + index * args.out_stride; }

/// Loads several elements before it uses any, to keep enough reads in flight.
template <class Take>
__forceinline__ void for_each_element(const Arguments& args, Take take) {
  constexpr int kAhead = 8;
  const i64 step = i64(gridDim.x) * kThreads;
  for (i64 first = i64(blockIdx.x) * kThreads + threadIdx.x; first < args.count; first += kAhead * step) {
    f32 values[kAhead];
#pragma unroll
    for (int k = 0; k < kAhead; ++k)
      values[k] = first + k * step < args.count ? element(args, first + k * step) : 0;
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      if (first + k * step < args.count) take(values[k]);
    }
  }
}

__forceinline__ void find_extremes(const Arguments& args) {
  u32 extremes[kExtremes] = {};
  for_each_element(args, [&](f32 value) {
    const u32 bits = bits_of(value);
#pragma unroll
    for (u32 sign = 0; sign < kExtremes; ++sign)
      extremes[sign] = fn::max<u32>(extremes[sign], bits >> 31 == sign ? bits & 0x7fffffff : 0);
  });
#pragma unroll
  for (int sign = 0; sign < kExtremes; ++sign) {
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2)
      extremes[sign] = fn::max<u32>(extremes[sign], shuffle_xor(extremes[sign], distance));
    if (threadIdx.x % kWarp == 0) atomic_max(out_at(args, sign), extremes[sign]);
  }
}

__forceinline__ void count_magnitudes(const Arguments& args) {
  const u32 largest = fn::max<u32>(*out_at(args, 0), *out_at(args, 1));
  if (largest >= 0x7f800000) return;
  const f32 bins_per_unit = float_from_bits((253 + kBinsLog2 - fn::max<u32>(largest >> 23, kBinsLog2)) << 23);
  u32* const bins = reinterpret_cast<u32*>(shared_memory());
  for (int bin = threadIdx.x; bin < kBins; bin += kThreads) bins[bin] = 0;
  sync_block();
  for_each_element(args, [&](f32 value) { atomic_add(bins + int(fabsf(value) * bins_per_unit), 1); });
  sync_block();
  for (int bin = threadIdx.x; bin < kBins; bin += kThreads) {
    if (bins[bin] != 0) atomic_add(out_at(args, kExtremes + bin), bins[bin]);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1) histogram(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  if (args.pass == 0) {
    for_each_item(kExtremes + kBins, [&](i64 index) { *out_at(args, index) = 0; });
  } else if (args.pass == 1) {
    find_extremes(args);
  } else {
    count_magnitudes(args);
  }
}
