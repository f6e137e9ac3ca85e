// What generated code calls: the functions of the expression language, as src/ir/scalar.cpp defines them, and
// the division of indices.
#pragma once

#include "elements.cuh"

namespace fn {

/// Integers compute unsigned, so that they wrap.
template <class T>
using Wrapping = Either<kIsFloat<T>, T, u64>;

// clang-format off
template <class T> __forceinline__ T add(T a, T b) { return Wrapping<T>(a) + Wrapping<T>(b); }
template <class T> __forceinline__ T subtract(T a, T b) { return Wrapping<T>(a) - Wrapping<T>(b); }
template <class T> __forceinline__ T multiply(T a, T b) { return Wrapping<T>(a) * Wrapping<T>(b); }
template <class T> __forceinline__ T negate(T a) { return -Wrapping<T>(a); }
template <class T> __forceinline__ T sign(T a) { return a > 0 ? T(1) : a < T(0) ? T(-1) : a; }
template <class T> __forceinline__ T bit_and(T a, T b) { return a & b; }
template <class T> __forceinline__ T bit_or(T a, T b) { return a | b; }
template <class T> __forceinline__ T bit_xor(T a, T b) { return a ^ b; }
template <class T> __forceinline__ T shift_left(T a, T b) { return u64(b) < 64 ? u64(a) << b : 0; }
template <class T> __forceinline__ T shift_right(T a, T b) { return u64(b) < 64 ? a >> b : a >> 63 >> 1; }
template <class T> __forceinline__ bool equal(T a, T b) { return a == b; }
template <class T> __forceinline__ bool less(T a, T b) { return a < b; }
template <class T> __forceinline__ bool less_equal(T a, T b) { return a <= b; }
template <class T> __forceinline__ T select(bool condition, T yes, T no) { return condition ? yes : no; }
template <class T> __forceinline__ T min(T a, T b) { return b < a || b != b ? b : a; }
template <class T> __forceinline__ T max(T a, T b) { return a < b || b != b ? b : a; }
template <class T> __forceinline__ T invert(T a) { return ~a; }
template <class T> __forceinline__ T abs(T a) { return a < T(0) ? negate(a) : a; }
// clang-format on

__forceinline__ f32 min(f32 a, f32 b) { return min_keeping_nan(a, b); }
__forceinline__ f32 max(f32 a, f32 b) { return max_keeping_nan(a, b); }
__forceinline__ bool invert(bool a) { return !a; }

#define FROM_LIBRARY(name, in_library)                           \
  __forceinline__ f32 name(f32 a) { return ::in_library##f(a); } \
  __forceinline__ f64 name(f64 a) { return ::in_library(a); }

FROM_LIBRARY(abs, fabs)
FROM_LIBRARY(floor, floor)
FROM_LIBRARY(ceil, ceil)
FROM_LIBRARY(round, rint)
FROM_LIBRARY(sqrt, sqrt)
FROM_LIBRARY(exp, exp)
FROM_LIBRARY(log, log)
FROM_LIBRARY(erf, erf)
FROM_LIBRARY(tanh, tanh)
FROM_LIBRARY(sin, sin)
FROM_LIBRARY(cos, cos)
FROM_LIBRARY(tan, tan)
FROM_LIBRARY(asin, asin)
FROM_LIBRARY(acos, acos)
FROM_LIBRARY(atan, atan)
FROM_LIBRARY(sinh, sinh)
FROM_LIBRARY(cosh, cosh)
FROM_LIBRARY(asinh, asinh)
FROM_LIBRARY(acosh, acosh)
FROM_LIBRARY(atanh, atanh)

#undef FROM_LIBRARY

__forceinline__ f32 sigmoid(f32 a) { return quick_reciprocal(1 + quick_exp2(a * -1.4426950408889634f)); }
__forceinline__ f64 sigmoid(f64 a) { return 1 / (1 + exp(-a)); }

/// `a * sigmoid(a)` to FP16's precision, with one special-function instruction instead of two.
__forceinline__ f32 rough_silu(f32 a) { return fmaf(0.5f * a, rough_tanh(0.5f * a), 0.5f * a); }

/// `a * (1 + erf(b))` to FP16's precision. The polynomial is a fit to `atanh(erf(b))`, which puts `erf`
/// within 4e-5; it would turn back beyond 4.
__forceinline__ f32 rough_gelu(f32 a, f32 b) {
  const f32 square = min_keeping_nan(b * b, 16);
  return fmaf(a, rough_tanh(b * fmaf(square, fmaf(square, -0.00178647f, 0.10408119f), 1.12814338f)), a);
}

/// Within 0.001 of `erf`, in four instructions.
__forceinline__ f32 rough_erf(f32 a) { return rough_tanh(a * fmaf(a * a, 0.10091f, 1.1283792f)); }

__forceinline__ f32 multiply_add(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
__forceinline__ i32 multiply_add(i32 a, i32 b, i32 c) { return u32(a) * u32(b) + u32(c); }

template <class T>
__forceinline__ bool would_trap(T divisor) {
  return divisor == 0 || (kSame<T, i64> && divisor == T(-1));
}

template <class T>
__forceinline__ T divide(T a, T b) {
  return !kIsFloat<T> && would_trap(b) ? multiply(a, b) : a / b;
}

template <class T>
__forceinline__ T remainder(T a, T b) {
  return would_trap(b) ? 0 : a % b;
}
__forceinline__ f32 remainder(f32 a, f32 b) { return ::fmodf(a, b); }
__forceinline__ f64 remainder(f64 a, f64 b) { return ::fmod(a, b); }

template <class T>
__forceinline__ T modulo(T a, T b) {
  const T rest = fn::remainder(a, b);
  return rest != 0 && (rest < T(0)) != (b < T(0)) ? rest + b : rest;
}

template <class T>
__forceinline__ T power(T base, T exponent) {
  if (exponent < T(0) && base != 1 && base != T(-1)) return 0;
  u64 result = 1;
  for (u64 square = base, bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return result;
}
__forceinline__ f32 power(f32 a, f32 b) { return ::powf(a, b); }
__forceinline__ f64 power(f64 a, f64 b) { return ::pow(a, b); }

}  // namespace fn

// Indices. As for `Dim`, dividing by zero gives zero.

/// For a dividend that is not negative: unsigned division takes fewer instructions.
template <class T>
__forceinline__ T quotient(T a, T b) {
  using Unsigned = Either<sizeof(T) == 4, u32, u64>;
  return b > 0 ? Unsigned(a) / Unsigned(b) : 0;
}

template <class T>
__forceinline__ T rest(T a, T b) {
  return b > 0 ? a - quotient(a, b) * b : 0;
}

template <class T>
__forceinline__ T signed_quotient(T a, T b) {
  return a >= 0 || b <= 0 ? quotient(a, b) : ~quotient(~a, b);
}

template <class T>
__forceinline__ T signed_rest(T a, T b) {
  return b > 0 ? a - signed_quotient(a, b) * b : 0;
}
