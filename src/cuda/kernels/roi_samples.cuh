// Where the samples of a region's bins lie.
#pragma once

#include "functions.cuh"

/// As `BinSamples` in src/ops/roi_align.h.
struct Samples {
  Real side, start;
  i64 pixels, count, begin, end;

  __forceinline__ Samples(Real region_start, Real extent, i64 bins, i64 bin, i64 pixels) : pixels(pixels) {
    side = extent / Real(bins);
    start = region_start + Real(bin) * side;
    count = kSamples > 0 ? kSamples : fn::max<i64>(convert<i64>(fn::ceil(side)), 0);
    begin = 0;
    end = count;
    if constexpr (kSamples == 0) {
      begin = fn::min(fn::max<i64>(convert<i64>((-1 - start) / side * Real(count) - 2), 0), count);
      end = begin + fn::min(count - begin, 2 * pixels + 8);
    }
  }

  struct Neighbours {
    bool is_near;
    i64 low, high;
    Real fraction;
  };

  __forceinline__ Neighbours at(i64 sample) const {
    const Real place = start + (Real(sample) + Real(0.5)) * side / Real(count);
    if (!(place >= -1 && place <= Real(pixels)) || pixels == 0) return {};
    const Real inside = fn::min(fn::max(place, Real(0)), Real(pixels - 1));
    const i64 low = fn::min(i64(inside), pixels - 1);
    return {true, low, fn::min(low + 1, pixels - 1), inside - Real(low)};
  }
};
