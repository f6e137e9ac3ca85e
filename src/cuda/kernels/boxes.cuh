// What the kernels that suppress boxes share.
#pragma once

#include "sorting.cuh"

/// The best score comes first, and `kLastKey` marks a box that has none.
__forceinline__ Key score_key(const Arguments& args, i64 list, int position) {
  const f32 score =
      scores_at(args, quotient<i64>(list, args.per_set), rest<i64>(list, args.per_set), position);
  return score != score ? kLastKey : ~key_of(score);
}

struct Box {
  f32 top, left, bottom, right, area;
};

/// As `overlap_of` in src/ops/suppress.h.
__forceinline__ bool overlap_beyond(Box a, Box b, f32 threshold) {
  const f32 height = fn::max(fn::min(a.bottom, b.bottom) - fn::max(a.top, b.top), 0.0f);
  const f32 width = fn::max(fn::min(a.right, b.right) - fn::max(a.left, b.left), 0.0f);
  const f32 shared = height * width;
  if (!(shared > 0)) return shared > threshold;
  return shared / (a.area + b.area - shared) > threshold;
}
