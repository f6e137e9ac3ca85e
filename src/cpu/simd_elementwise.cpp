// Highway compiles this file once for each instruction set, by including it.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd_elementwise.cpp"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, most_lanes>;
using Vector = hn::Vec<Floats>;
constexpr Floats d;
constexpr hn::Rebind<int32_t, Floats> integers;
constexpr hn::Rebind<uint8_t, Floats> bytes;
constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(d));
constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector all(float value) { return hn::Set(d, value); }
HWY_INLINE Vector load(const void* floats, int64_t i) {
  return hn::LoadU(d, static_cast<const float*>(floats) + i);
}
HWY_INLINE Vector keep_nan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }

/// Coefficients run from the highest power down.
template <size_t kCount>
HWY_INLINE Vector polynomial(Vector x, const std::array<float, kCount>& coefficients) {
  Vector sum = all(coefficients[0]);
#pragma GCC unroll 8
  for (size_t i = 1; i < kCount; ++i) sum = hn::MulAdd(sum, x, all(coefficients[i]));
  return sum;
}

/// Highway's Exp holds up to 104, by when the result is already infinite.
HWY_INLINE Vector exp_of_number(Vector x) { return hn::Exp(d, hn::Min(x, all(100))); }

/// e^t as 2^n e^r, with n whole and r small enough for Taylor's series. It gives no subnormal results, and so
/// takes half the instructions of Highway's.
struct Exponential {
  static constexpr float least = -80;
  static constexpr float most = 89;  // Here 2^n is infinite.

  Vector fraction;
  Vector scale;
};

HWY_INLINE Exponential exponential_of(Vector t) {
  constexpr float shift = 0x1.8p23F + 127;  // Adding it leaves the biased exponent of 2^n in the lowest bits.
  constexpr std::array series = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F};
  const Vector shifted = hn::MulAdd(t, all(std::numbers::log2e_v<float>), all(shift));
  const Vector r = hn::NegMulAdd(hn::Sub(shifted, all(shift)), all(std::numbers::ln2_v<float>), t);
  return {polynomial(r, series), hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(integers, shifted)))};
}

/// SiLU follows most convolutions of a detector.
HWY_INLINE Vector sigmoid(Vector x) {
  const Exponential e =
      exponential_of(hn::Min(hn::Max(hn::Neg(x), all(Exponential::least)), all(Exponential::most)));
  return keep_nan(x, hn::Div(all(1), hn::MulAdd(e.fraction, e.scale, all(1))));
}

HWY_INLINE Vector log(Vector x) {
  const Vector edge = hn::IfThenElse(hn::Eq(x, all(0)), all(-infinity), hn::Sqrt(x));  // NaN or infinity.
  return hn::IfThenElse(hn::And(hn::Gt(x, all(0)), hn::Lt(x, all(infinity))), hn::Log(d, x), edge);
}

/// An odd function that has risen to 1 by `end`, as x p(x^2) / q(x^2). The two below are minimax fits, whose
/// relative error in f32 is under 4e-7.
template <size_t kCount>
HWY_INLINE Vector odd_step(Vector x, float end, const std::array<float, kCount>& p,
                           const std::array<float, kCount>& q) {
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector ratio = hn::Div(hn::Mul(size, polynomial(square, p)), polynomial(square, q));
  const auto is_flat = hn::Or(hn::Ge(size, all(end)), hn::Gt(ratio, all(1)));  // False for NaN.
  return hn::CopySign(hn::IfThenElse(is_flat, all(1), ratio), x);
}

HWY_INLINE Vector erf(Vector x) {
  constexpr std::array p = {1.9867855e-06F, 0.00028456567F, 0.0038833315F,
                            0.053101707F,   0.19354476F,    1.1283791F};
  constexpr std::array q = {3.7420195e-05F, 0.0011855683F, 0.015207226F, 0.115349874F, 0.5048571F, 1.0F};
  return odd_step(x, 4, p, q);
}

HWY_INLINE Vector tanh(Vector x) {
  constexpr std::array p = {1.3354758e-08F, 2.060916e-05F, 0.0034955933F, 0.1338103F, 1.0F};
  constexpr std::array q = {7.7766003e-07F, 0.0003285643F, 0.025877003F, 0.46714345F, 1.0F};
  return odd_step(x, 9, p, q);
}

template <Fn kFn>
HWY_INLINE Vector apply(Vector a, [[maybe_unused]] Vector b) {
  if constexpr (kFn == Fn::negate) return hn::Neg(a);
  if constexpr (kFn == Fn::abs) return hn::Abs(a);
  if constexpr (kFn == Fn::floor) return hn::Floor(a);
  if constexpr (kFn == Fn::ceil) return hn::Ceil(a);
  if constexpr (kFn == Fn::round) return hn::Round(a);
  if constexpr (kFn == Fn::sqrt) return hn::Sqrt(a);
  if constexpr (kFn == Fn::exp) return keep_nan(a, exp_of_number(a));
  if constexpr (kFn == Fn::log) return log(a);
  if constexpr (kFn == Fn::erf) return erf(a);
  if constexpr (kFn == Fn::tanh) return tanh(a);
  if constexpr (kFn == Fn::sigmoid) return sigmoid(a);
  if constexpr (kFn == Fn::add) return hn::Add(a, b);
  if constexpr (kFn == Fn::subtract) return hn::Sub(a, b);
  if constexpr (kFn == Fn::multiply) return hn::Mul(a, b);
  if constexpr (kFn == Fn::divide) return hn::Div(a, b);
#if HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128  // Here a NaN in either operand gives the second.
  if constexpr (kFn == Fn::min) return keep_nan(b, hn::Min(b, a));
  if constexpr (kFn == Fn::max) return keep_nan(b, hn::Max(b, a));
#else
  if constexpr (kFn == Fn::min) return keep_nan(b, hn::IfThenElse(hn::Lt(b, a), b, a));
  if constexpr (kFn == Fn::max) return keep_nan(b, hn::IfThenElse(hn::Lt(a, b), b, a));
#endif
}

template <Fn kFn>
void map(Fn /*fn*/, void* to, const void* a, const void* b, const void* /*c*/, int64_t count) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += lanes)
    hn::StoreU(apply<kFn>(load(a, i), load(b, i)), d, static_cast<float*>(to) + i);
}

template <Fn kFn>
void compare(Fn /*fn*/, void* to, const void* a, const void* b, const void* /*c*/, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    const Vector x = load(a, i);
    const Vector y = load(b, i);
    auto holds = hn::Eq(x, y);
    if constexpr (kFn == Fn::less) holds = hn::Lt(x, y);
    if constexpr (kFn == Fn::less_equal) holds = hn::Le(x, y);
    const auto ones = hn::IfThenElseZero(hn::RebindMask(integers, holds), hn::Set(integers, 1));
    hn::StoreU(hn::DemoteTo(bytes, ones), bytes, static_cast<uint8_t*>(to) + i);
  }
}

void choose(Fn /*fn*/, void* to, const void* a, const void* b, const void* c, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    const auto flags = hn::PromoteTo(integers, hn::LoadU(bytes, static_cast<const uint8_t*>(a) + i));
    const auto holds = hn::RebindMask(d, hn::Gt(flags, hn::Zero(integers)));
    hn::StoreU(hn::IfThenElse(holds, load(b, i), load(c, i)), d, static_cast<float*>(to) + i);
  }
}

template <Fn... kFns>
Arithmetic find_map(Fn fn) {
  Arithmetic found = nullptr;
  ((found = fn == kFns ? map<kFns> : found), ...);
  return found;
}

Arithmetic arithmetic(Fn fn) {
  switch (fn) {
    case Fn::equal: return compare<Fn::equal>;
    case Fn::less: return compare<Fn::less>;
    case Fn::less_equal: return compare<Fn::less_equal>;
    case Fn::select: return choose;
    default:
      return find_map<Fn::negate, Fn::abs, Fn::floor, Fn::ceil, Fn::round, Fn::sqrt, Fn::exp, Fn::log,
                      Fn::erf, Fn::tanh, Fn::sigmoid, Fn::add, Fn::subtract, Fn::multiply, Fn::divide,
                      Fn::min, Fn::max>(fn);
  }
}

template <Fn kFn>
HWY_INLINE Vector join_lanes(Vector v) {
  if constexpr (kFn == Fn::add) return hn::SumOfLanes(d, v);
  if constexpr (kFn == Fn::multiply) {
    std::array<float, lanes> factors{};
    hn::StoreU(v, d, factors.data());
    float product = 1;
    for (const float factor : factors) product *= factor;
    return all(product);
  }
  if (!hn::AllFalse(d, hn::IsNaN(v))) return all(std::numeric_limits<float>::quiet_NaN());
  return kFn == Fn::min ? hn::MinOfLanes(d, v) : hn::MaxOfLanes(d, v);
}

/// Like `Arithmetic`, it may read on to the tile's next whole vector.
template <Fn kFn, Reduction kReduction>
void fold_rows(void* totals, const void* tile, TileSize size) {
  static const float start = std::get<float>(identity_of(kReduction, DType::f32));
  const Vector identity = all(start);
  const int64_t whole = size.columns / lanes * lanes;
  const int64_t rest = size.columns - whole;
  for (int64_t row = 0; row < size.rows; ++row) {
    const int64_t first = row * size.columns;
    Vector partial = identity;
    if (rest > 0) {
      // The vector that ends with the row, unless that would start before the tile.
      const int64_t before = std::min(lanes - rest, first + whole);
      const auto wanted = hn::AndNot(hn::FirstN(d, before), hn::FirstN(d, before + rest));
      partial = hn::IfThenElse(wanted, load(tile, first + whole - before), identity);
    }
    for (int64_t i = 0; i < whole; i += lanes) partial = apply<kFn>(partial, load(tile, first + i));
    float& total = static_cast<float*>(totals)[row];
    total = hn::GetLane(apply<kFn>(all(total), join_lanes<kFn>(partial)));
  }
}

Fold fold(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return fold_rows<Fn::add, Reduction::sum>;
    case Reduction::product: return fold_rows<Fn::multiply, Reduction::product>;
    case Reduction::min: return fold_rows<Fn::min, Reduction::min>;
    default: return fold_rows<Fn::max, Reduction::max>;
  }
}

/// A weight under e^-80 of the largest is zero, which keeps slow subnormal numbers out of the next product.
float softmax(float* weights, const float* scores, int64_t count) {
  const int64_t last = (count - 1) / lanes * lanes;
  const Vector end = hn::IfThenElse(hn::FirstN(d, count - last), load(scores, last), all(-infinity));
  Vector largest = end;
  auto is_nan = hn::IsNaN(end);
  for (int64_t i = 0; i < last; i += lanes) {
    largest = hn::Max(largest, load(scores, i));
    is_nan = hn::Or(is_nan, hn::IsNaN(load(scores, i)));
  }
  if (!hn::AllFalse(d, is_nan)) return std::numeric_limits<float>::quiet_NaN();
  const Vector peak = hn::MaxOfLanes(d, largest);
  if (!std::isfinite(hn::GetLane(peak))) return hn::GetLane(peak);

  const auto store_share = [&](Vector score, int64_t i) HWY_ATTR {
    const Vector t = hn::Sub(score, peak);
    const Exponential e = exponential_of(hn::Max(t, all(Exponential::least)));
    const Vector share = hn::IfThenElseZero(hn::Gt(t, all(Exponential::least)), hn::Mul(e.fraction, e.scale));
    hn::StoreU(share, d, weights + i);
    return share;
  };
  Vector sum = store_share(end, last);
  for (int64_t i = 0; i < last; i += lanes) sum = hn::Add(sum, store_share(load(scores, i), i));
  const Vector factor = hn::Div(all(1), hn::SumOfLanes(d, sum));
  for (int64_t i = 0; i <= last; i += lanes) hn::StoreU(hn::Mul(load(weights, i), factor), d, weights + i);
  return hn::GetLane(peak);
}

/// A ragged end is covered by a vector that overlaps the one before.
HWY_INLINE void copy_run(float* to, const float* from, int64_t count) {
  if (count < lanes) {
    hn::SafeCopyN(count, d, from, to);
    return;
  }
  for (int64_t i = 0; i + lanes < count; i += lanes) hn::StoreU(load(from, i), d, to + i);
  hn::StoreU(load(from, count - lanes), d, to + count - lanes);
}

HWY_INLINE void fill_run(float* to, float value, int64_t count) {
  if (count < lanes) {
    hn::SafeFillN(count, value, d, to);
    return;
  }
  for (int64_t i = 0; i + lanes < count; i += lanes) hn::StoreU(all(value), d, to + i);
  hn::StoreU(all(value), d, to + count - lanes);
}

#if HWY_TARGET != HWY_SCALAR
/// `to[r * to_step + c] = from[c * from_step + r]` in blocks of 4x4, of which the last may overlap.
void transpose(float* to, int64_t to_step, const float* from, int64_t from_step, TileSize size) {
  constexpr hn::FixedTag<float, 4> four;
  for (int64_t next_column = 0; next_column < size.columns; next_column += 4) {
    const int64_t column = std::min(next_column, size.columns - 4);
    for (int64_t next_row = 0; next_row < size.rows; next_row += 4) {
      const int64_t row = std::min(next_row, size.rows - 4);
      const auto line = [&](int64_t k)
                            HWY_ATTR { return hn::LoadU(four, from + (column + k) * from_step + row); };
      const auto left_top = hn::InterleaveLower(four, line(0), line(1));
      const auto left_bottom = hn::InterleaveUpper(four, line(0), line(1));
      const auto right_top = hn::InterleaveLower(four, line(2), line(3));
      const auto right_bottom = hn::InterleaveUpper(four, line(2), line(3));
      float* const corner = to + row * to_step + column;
      hn::StoreU(hn::ConcatLowerLower(four, right_top, left_top), four, corner);
      hn::StoreU(hn::ConcatUpperUpper(four, right_top, left_top), four, corner + to_step);
      hn::StoreU(hn::ConcatLowerLower(four, right_bottom, left_bottom), four, corner + 2 * to_step);
      hn::StoreU(hn::ConcatUpperUpper(four, right_bottom, left_bottom), four, corner + 3 * to_step);
    }
  }
}
#endif

void move(void* to, Steps to_steps, const void* from, Steps from_steps, TileSize size) {
  auto* out = static_cast<float*>(to);
  const auto* in = static_cast<const float*>(from);
  const auto each_row = [&](const auto& action) HWY_ATTR {
    for (int64_t row = 0; row < size.rows; ++row) action(out + row * to_steps.row, in + row * from_steps.row);
  };
  if (to_steps.column == 1 && from_steps.column == 1) {
    each_row([&](float* run, const float* source) HWY_ATTR { copy_run(run, source, size.columns); });
  } else if (to_steps.column == 1 && from_steps.column == 0) {
    each_row([&](float* run, const float* source) HWY_ATTR { fill_run(run, *source, size.columns); });
#if HWY_TARGET != HWY_SCALAR
  } else if (to_steps.column == 1 && from_steps.row == 1 && std::min(size.rows, size.columns) >= 4) {
    transpose(out, to_steps.row, in, from_steps.column, size);
#endif
  } else {
    each_row([&](float* run, const float* source) HWY_ATTR {
#pragma GCC unroll 4
      for (int64_t i = 0; i < size.columns; ++i) run[i * to_steps.column] = source[i * from_steps.column];
    });
  }
}

const Elementwise* table() {
  static constexpr Elementwise routines = {move, arithmetic, fold, softmax};
  return &routines;
}

}  // namespace
}  // namespace camshaft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu::simd {

HWY_EXPORT(table);
const Elementwise& elementwise() { return *HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace camshaft::cpu::simd
#endif
