// Highway compiles this file once for each instruction set, by including it.
#include "cpu/simd_stencil.h"

#include <array>

#include "cpu/routines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd_stencil.cpp"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, most_lanes>;
using Vector = hn::Vec<Floats>;
constexpr Floats d;
constexpr int64_t pitch = PlaneFilter::pitch;
constexpr int64_t patch_rows = PlaneFilter::patch_rows;

using Patch = std::array<Vector, patch_rows>;

/// Each vector that is loaded serves `kLines` lines of taps. With three, 16 registers hold everything.
template <int kLines>
HWY_INLINE void add_lines(Patch& sums, const float* input, const float* weights, const PlaneFilter& filter) {
#pragma GCC unroll 1
  for (int64_t tap = 0; tap < filter.taps; ++tap) {
    std::array<Vector, kLines> w;
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line) w[line] = hn::Set(d, weights[line * filter.line_step + tap]);
#pragma GCC unroll 16
    for (int row = 0; row < patch_rows + kLines - 1; ++row) {
      const Vector x = hn::LoadU(d, input + row * pitch + tap);
#pragma GCC unroll 4
      for (int line = 0; line < kLines; ++line) {
        if (row >= line && row - line < patch_rows)
          sums[row - line] = hn::MulAdd(x, w[line], sums[row - line]);
      }
    }
  }
}

void filter_patches(const PlaneFilter& given) {
  const PlaneFilter filter = given;  // A copy cannot be changed by stores, so it stays in registers.
  for (int64_t top = 0; top < filter.rows; top += patch_rows) {
    for (int64_t left = 0; left < filter.columns; left += static_cast<int64_t>(hn::MaxLanes(d))) {
      Patch sums;
#pragma GCC unroll 16
      for (Vector& sum : sums) sum = hn::Zero(d);
      const float* input = filter.input + top * pitch + left;
      const float* weights = filter.weights;
      int64_t lines = filter.lines;
      for (; lines >= 3; lines -= 3, input += 3 * pitch, weights += 3 * filter.line_step)
        add_lines<3>(sums, input, weights, filter);
      if (lines == 2) add_lines<2>(sums, input, weights, filter);
      if (lines == 1) add_lines<1>(sums, input, weights, filter);
#pragma GCC unroll 16
      for (int row = 0; row < patch_rows; ++row)
        hn::StoreU(sums[row], d, filter.sums + (top + row) * pitch + left);
    }
  }
}

}  // namespace
}  // namespace camshaft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu::simd {

HWY_EXPORT(filter_patches);
void filter_plane(const PlaneFilter& filter) { HWY_DYNAMIC_DISPATCH(filter_patches)(filter); }

}  // namespace camshaft::cpu::simd
#endif
