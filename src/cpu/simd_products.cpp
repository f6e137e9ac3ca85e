// Highway compiles this file once for each instruction set, by including it.
#include <array>

#include "cpu/simd.h"
#include "cpu/winograd_points.h"
#include "cpu/x86.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd_products.cpp"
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
constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(d));
constexpr int64_t line_bytes = 64;

constexpr hn::RebindToSigned<Floats> words;
using Words = hn::Vec<hn::RebindToSigned<Floats>>;

/// Adds to each sum the products of the `kGroup` factors in its lane.
template <int kGroup, class Lanes>
HWY_INLINE Lanes add_products(Lanes sum, Lanes x, Lanes w) {
  if constexpr (kGroup == 1) {
    return hn::MulAdd(x, w, sum);
  } else if constexpr (kGroup == 2) {
#if HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128
    constexpr hn::Repartition<int16_t, Floats> halves;
    Words unused = hn::Zero(words);
    return hn::ReorderWidenMulAccumulate(words, hn::BitCast(halves, x), hn::BitCast(halves, w), sum, unused);
#else
    const auto lower = [](Words v) HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(v)); };
    sum = hn::Add(sum, hn::Mul(lower(x), lower(w)));
    return hn::Add(sum, hn::Mul(hn::ShiftRight<16>(x), hn::ShiftRight<16>(w)));
#endif
  } else {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(w.raw));
#endif
    return sum;
  }
}

/// Left free to reorder the steps of an unrolled loop and to choose their forms, GCC spills sums.
template <class Lanes>
HWY_INLINE Lanes add_in_place(Lanes sum, Lanes x, Lanes w) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
  return sum;
#else
  return hn::MulAdd(x, w, sum);
#endif
}

/// One word of depth.
template <int kGroup, bool kInPlace, class Tag, class Sums, class Rows>
HWY_INLINE void add_step(Tag tag, Sums& sums, const Rows& rows, int64_t offset,
                         const hn::TFromD<Tag>* weights) {
  typename Sums::value_type w;
#pragma GCC unroll 4
  for (size_t v = 0; v < w.size(); ++v) w[v] = hn::LoadU(tag, weights + v * lanes);
#pragma GCC unroll 16
  for (size_t r = 0; r < rows.size(); ++r) {
    const auto x = hn::Set(tag, rows[r][offset]);
#pragma GCC unroll 4
    for (size_t v = 0; v < w.size(); ++v) {
      if constexpr (kInPlace) {
        sums[r][v] = add_in_place(sums[r][v], x, w[v]);
      } else {
        sums[r][v] = add_products<kGroup>(sums[r][v], x, w[v]);
      }
    }
  }
}

/// Where two threads share a core, every instruction that is no multiplication takes a turn from one that is.
/// So the loop over runs reads one offset for each, and prefetches sparingly.
template <int kGroup, int kRows, int kVectors, bool kRuns = false>
void multiply(const TileProduct& product) {
  using Lane = std::conditional_t<kGroup == 1, float, int32_t>;
  using Tag = hn::Rebind<Lane, Floats>;
  constexpr Tag tag;
  const auto [row_table, offsets, depth, first_weights, width, start, start_step, to, sum_step, upcoming] =
      product;
  std::array<const Lane*, kRows> rows;
  std::array<std::array<hn::Vec<Tag>, kVectors>, kRows> sums;
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
    rows[r] = static_cast<const Lane*>(row_table[r]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      sums[r][v] = hn::LoadU(tag, static_cast<const Lane*>(start) + r * start_step + v * lanes);
  }

  const auto* weights = static_cast<const Lane*>(first_weights);
  const auto* ahead = static_cast<const std::byte*>(upcoming);
  int64_t k = 0;
  if constexpr (kRuns) {
    constexpr int64_t row_bytes = kVectors * lanes * int64_t{sizeof(Lane)};
    for (; k + TileKernel::run_length <= depth; k += TileKernel::run_length, ahead += row_bytes) {
#pragma GCC unroll 4
      for (int64_t line = 0; line < row_bytes; line += line_bytes) __builtin_prefetch(ahead + line, 0, 2);
      const int64_t offset = offsets[k];
#pragma GCC unroll 4
      for (int64_t i = 0; i < TileKernel::run_length; ++i, weights += width)
        add_step<kGroup, true>(tag, sums, rows, offset + i, weights);
    }
  }
  for (; k < depth; ++k, weights += width) {
    if constexpr (!kRuns) __builtin_prefetch(ahead + k * line_bytes, 0, 2);
    add_step<kGroup, kRuns>(tag, sums, rows, kGroup == 1 ? offsets[k] : k, weights);
  }

#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(sums[r][v], tag, static_cast<Lane*>(to) + r * sum_step + v * lanes);
  }
}

template <int kGroup>
struct Tiles {
  template <int kRows, int kVectors>
  static constexpr TileKernel tile = {kRows, kVectors* lanes, multiply<kGroup, kRows, kVectors>,
                                      kGroup == 1 ? multiply<1, kRows, kVectors, true> : nullptr};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON  // 32 vector registers.
  static constexpr std::array all = {tile<1, 1>, tile<3, 1>, tile<6, 1>, tile<8, 1>, tile<1, 2>,
                                     tile<3, 2>, tile<6, 2>, tile<8, 2>, tile<1, 3>, tile<3, 3>,
                                     tile<6, 3>, tile<8, 3>, tile<1, 4>, tile<3, 4>, tile<6, 4>};
#else
  static constexpr std::array all = {tile<1, 1>, tile<3, 1>, tile<6, 1>, tile<8, 1>,
                                     tile<1, 2>, tile<3, 2>, tile<6, 2>};
#endif
};

const Multiplier* quads() {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  static constexpr Multiplier vnni = {"vnni", DType::u8, lanes, Tiles<4>::all};
  if (x86::has_vnni(lanes)) return &vnni;
#endif
  return nullptr;
}

template <Reduction kReduction>
HWY_INLINE Vector add_tap(Vector total, const float* pixel, Vector weight) {
  const Vector x = hn::LoadU(d, pixel);
  if constexpr (kReduction == Reduction::sum) return hn::MulAdd(x, weight, total);
  return hn::IfThenElse(hn::Or(hn::Lt(total, x), hn::IsNaN(x)), x, total);
}

template <Reduction kReduction, class Byte>
HWY_INLINE Words add_tap(Words total, const Byte* pixel, Words weight) {
  const Words x = hn::PromoteTo(words, hn::LoadU(hn::Rebind<Byte, Floats>(), pixel));
  if constexpr (kReduction == Reduction::sum) return add_products<2>(total, x, weight);
  return hn::Max(total, x);
}

/// Neighbouring pixels share each load of weights.
template <class Input, Reduction kReduction, int kPixels>
HWY_INLINE void filter_pixels(const DepthwiseLine& line, int64_t pixel) {
  using Lane = std::conditional_t<std::same_as<Input, float>, float, int32_t>;
  using Tag = hn::Rebind<Lane, Floats>;
  constexpr Tag tag;
  const int64_t origin = line.origin + pixel * line.pixel_step;
  for (int64_t next = 0; next < line.channels; next += lanes) {
    const int64_t channel = std::min(next, line.channels - lanes);  // The last vector may overlap.
    std::array<hn::Vec<Tag>, kPixels> sums;
#pragma GCC unroll 8
    for (int p = 0; p < kPixels; ++p) sums[p] = hn::LoadU(tag, static_cast<const Lane*>(line.bias) + channel);
    for (const DepthwiseTap& tap : line.taps) {
      const auto w = hn::LoadU(tag, static_cast<const Lane*>(line.weights) + tap.weights + channel);
      const Input* const x = static_cast<const Input*>(line.input) + (origin + tap.input + channel);
#pragma GCC unroll 8
      for (int p = 0; p < kPixels; ++p) sums[p] = add_tap<kReduction>(sums[p], x + p * line.pixel_step, w);
    }
#pragma GCC unroll 8
    for (int p = 0; p < kPixels; ++p)
      hn::StoreU(sums[p], tag, static_cast<Lane*>(line.sums) + (pixel + p) * line.sum_step + channel);
  }
}

template <class Input, Reduction kReduction>
void filter_line(const DepthwiseLine& given) {
  const DepthwiseLine line = given;  // A copy cannot be changed by stores, so it stays in registers.
  int64_t pixel = 0;
  for (; pixel + 6 <= line.pixels; pixel += 6) filter_pixels<Input, kReduction, 6>(line, pixel);
  for (; pixel + 2 <= line.pixels; pixel += 2) filter_pixels<Input, kReduction, 2>(line, pixel);
  if (pixel < line.pixels) filter_pixels<Input, kReduction, 1>(line, pixel);
}

template <class Input>
Filter filter_of(Reduction reduction) {
  return reduction == Reduction::max ? filter_line<Input, Reduction::max>
                                     : filter_line<Input, Reduction::sum>;
}

Filter filter(DType input, Reduction reduction) {
  if (input == DType::f32) return filter_of<float>(reduction);
  return input == DType::i8 ? filter_of<int8_t>(reduction) : filter_of<uint8_t>(reduction);
}

using Six = std::array<Vector, winograd::inputs>;
constexpr float near = winograd::near;
constexpr float far = winograd::far;

/// `factor * x + y`
HWY_INLINE Vector scaled(float factor, Vector x, Vector y) { return hn::MulAdd(hn::Set(d, factor), x, y); }

/// The points come in the order 0, near, -near, far, -far, infinity.
HWY_INLINE Six to_points(const Six& x) {
  constexpr float product = near * near * far * far;
  constexpr float sum = near * near + far * far;
  const Vector near_even = scaled(-far * far, x[2], x[4]);
  const Vector near_odd = scaled(-far * far, x[1], x[3]);
  const Vector far_even = scaled(-near * near, x[2], x[4]);
  const Vector far_odd = scaled(-near * near, x[1], x[3]);
  return {scaled(product, x[0], scaled(-sum, x[2], x[4])),
          scaled(near, near_odd, near_even),
          scaled(-near, near_odd, near_even),
          scaled(far, far_odd, far_even),
          scaled(-far, far_odd, far_even),
          scaled(product, x[1], scaled(-sum, x[3], x[5]))};
}

HWY_INLINE std::array<Vector, winograd::outputs> from_points(const Six& m) {
  const Vector near_even = hn::Add(m[1], m[2]);
  const Vector near_odd = hn::Sub(m[1], m[2]);
  const Vector far_even = hn::Add(m[3], m[4]);
  const Vector far_odd = hn::Sub(m[3], m[4]);
  return {hn::Add(m[0], hn::Add(near_even, far_even)),
          scaled(near, near_odd, hn::Mul(hn::Set(d, far), far_odd)),
          scaled(near * near, near_even, hn::Mul(hn::Set(d, far * far), far_even)),
          scaled(near * near * near, near_odd, scaled(far * far * far, far_odd, m[5]))};
}

void winograd_input(const float* const* pixels, int64_t channels, float* points, int64_t step) {
  for (int64_t next = 0; next < channels; next += lanes) {
    const int64_t channel = std::min(next, channels - lanes);  // The last vector may overlap.
    std::array<Six, winograd::inputs> rows;
#pragma GCC unroll 6
    for (int y = 0; y < winograd::inputs; ++y) {
#pragma GCC unroll 6
      for (int x = 0; x < winograd::inputs; ++x)
        rows[y][x] = hn::LoadU(d, pixels[y * winograd::inputs + x] + channel);
      rows[y] = to_points(rows[y]);
    }
#pragma GCC unroll 6
    for (int x = 0; x < winograd::inputs; ++x) {
      const Six column = to_points({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]});
#pragma GCC unroll 6
      for (int y = 0; y < winograd::inputs; ++y)
        hn::StoreU(column[y], d, points + (y * winograd::inputs + x) * step + channel);
    }
  }
}

void winograd_output(const float* points, int64_t step, const float* bias, int64_t channels, float* pixels,
                     Steps pixel_steps) {
  for (int64_t channel = 0; channel < channels; channel += lanes) {
    std::array<std::array<Vector, winograd::outputs>, winograd::inputs> rows;
#pragma GCC unroll 6
    for (int y = 0; y < winograd::inputs; ++y) {
      Six row;
#pragma GCC unroll 6
      for (int x = 0; x < winograd::inputs; ++x)
        row[x] = hn::LoadU(d, points + (y * winograd::inputs + x) * step + channel);
      rows[y] = from_points(row);
    }
    const Vector shift = hn::LoadU(d, bias + channel);
#pragma GCC unroll 4
    for (int x = 0; x < winograd::outputs; ++x) {
      const auto column =
          from_points({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]});
#pragma GCC unroll 4
      for (int y = 0; y < winograd::outputs; ++y)
        hn::StoreU(hn::Add(column[y], shift), d,
                   pixels + y * pixel_steps.row + x * pixel_steps.column + channel);
    }
  }
}

const Products* table() {
  static const Products routines = {.lanes = lanes,
                                    .floats = {"", DType::f32, lanes, Tiles<1>::all},
                                    .pairs = {"i16", DType::i16, lanes, Tiles<2>::all},
                                    .quads = quads(),
                                    .filter = filter,
                                    .winograd_input = winograd_input,
                                    .winograd_output = winograd_output};
  return &routines;
}

}  // namespace
}  // namespace camshaft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu::simd {

HWY_EXPORT(table);
const Products& products() { return *HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace camshaft::cpu::simd
#endif
