// The host's twin of src/cuda/kernels/intrinsics.cuh.
#pragma once

#include "types.cuh"

using standin::shared_address, standin::shared_memory, standin::sync_block, standin::sync_warp;

inline u32 shuffle_xor(u32 value, int mask) { return standin::shuffle(value, threadIdx.x ^ mask); }
inline int warp_uniform(int value) { return standin::shuffle(value, 0); }

inline u32 warp_votes(bool vote) {
  u32 bits = u32{vote} << threadIdx.x % kWarp;
  for (int distance = 1; distance < kWarp; distance *= 2) bits |= shuffle_xor(bits, distance);
  return bits;
}
inline int count_bits(u32 bits) { return __builtin_popcount(bits); }

inline void atomic_add(u32* to, u32 value) { __atomic_fetch_add(to, value, __ATOMIC_RELAXED); }
/// Only for memory that no other block touches.
inline void add_to_memory(f32* global, const f32 (&values)[4]) {
  const auto flushed = [](f32 x) { return x > -0x1p-126F && x < 0x1p-126F ? x * 0 : x; };
  for (int i = 0; i < 4; ++i) global[i] = flushed(flushed(global[i]) + flushed(values[i]));
}
inline void atomic_max(u32* to, u32 value) {
  u32 seen = 0;
  while (seen < value &&
         !__atomic_compare_exchange_n(to, &seen, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

inline void let_next_kernel_start() {}
using standin::wait_for_earlier_kernels;

inline u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }
inline u64 bits_of(double value) { return __builtin_bit_cast(u64, value); }
inline float float_from_bits(u32 bits) { return __builtin_bit_cast(float, bits); }
inline double double_from_bits(u64 bits) { return __builtin_bit_cast(double, bits); }

inline float low_half(u32 pair) { return standin::from_half(pair); }
inline float high_half(u32 pair) { return standin::from_half(pair >> 16); }
inline u32 pack_halves(float low, float high) {
  return standin::to_half(low) | u32{standin::to_half(high)} << 16;
}

inline u32 pack_bfloats(float low, float high) {
  const auto rounded = [](float x) {
    return x != x ? 0x7fff : (bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) >> 16;
  };
  return rounded(low) | rounded(high) << 16;
}

inline u32 round_to_tf32(u32 bits) {
  return (bits & ~0u >> 1) >= 0x7f800000 ? bits : (bits + 0x1000) & ~0x1fffu;
}

template <class Byte>
inline u32 pack_bytes(float low, float high, u32 above) {
  constexpr float kLeast = kSame<Byte, i8> ? -128 : 0;
  const auto byte = [](float x) {
    return x != x ? 0 : int(fminf(fmaxf(rintf(x), kLeast), kLeast + 255)) & 0xff;
  };
  return above << 16 | byte(high) << 8 | byte(low);
}

inline u16 pack_fp8(float low, float high) {
  return standin::to_finite_e4m3(high) << 8 | standin::to_finite_e4m3(low);
}
inline u32 halves_of_fp8(u16 pair) {
  return pack_halves(standin::from_e4m3(pair), standin::from_e4m3(pair >> 8));
}

template <class Left, class Right>
inline i32 dot_bytes(u32 a, u32 b, i32 sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += Left(a >> shift) * Right(b >> shift);
  return sum;
}

// The instructions count -0 as less than +0. Turing lacks them.

inline float max_keeping_nan(float a, float b) {
  if (__CUDA_ARCH__ >= 800 && a == b) return float_from_bits(bits_of(a) & bits_of(b));
  return a < b || b != b ? b : a;
}

inline float min_keeping_nan(float a, float b) {
  if (__CUDA_ARCH__ >= 800 && a == b) return float_from_bits(bits_of(a) | bits_of(b));
  return b < a || b != b ? b : a;
}

// The approximate instructions flush subnormals as the GPU's do, but are otherwise as exact as the C library.

inline float without_subnormals(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
inline float quick_exp2(float x) { return without_subnormals(exp2f(x)); }
inline float quick_reciprocal(float x) { return without_subnormals(1 / without_subnormals(x)); }
inline float rough_tanh(float x) { return tanhf(x); }

inline void copy_async(void* shared, const void* global, int bytes = 16) {
  (__CUDA_ARCH__ >= 800 ? standin::copy_async : standin::copy_at_once)(shared, global, bytes);
}

using standin::commit_copies;

template <int kPending>
inline void wait_for_copies() {
  static_assert(kPending >= 0);
  standin::wait_for_copies(kPending);
}

inline Words<4> load_matrices(const void* row) {
  Words<4> matrices;
  standin::load_matrices(matrices.at, row, false);
  return matrices;
}

inline Words<4> load_matrices_transposed(const void* row) {
  Words<4> matrices;
  standin::load_matrices(matrices.at, row, true);
  return matrices;
}

template <class T>
constexpr standin::Factor kFactor = kSame<T, f16>    ? standin::Factor::f16
                                    : kSame<T, bf16> ? standin::Factor::bf16
                                    : kSame<T, f32>  ? standin::Factor::tf32
                                    : kSame<T, i8>   ? standin::Factor::s8
                                    : kSame<T, u8>   ? standin::Factor::u8
                                                     : standin::Factor::e4m3;

template <class Left, class Right>
inline void mma_16x8(Either<kIsByte<Left>, i32, float>* d, const Words<4>& a, u32 b0, u32 b1) {
  static_assert(__CUDA_ARCH__ >= 800 || !(kSame<Left, bf16> || kSame<Left, f32>), "Turing lacks these");
  const u32 b[] = {b0, b1};
  standin::mma_16x8(d, kFactor<Left>, a.at, kFactor<Right>, b);
}
