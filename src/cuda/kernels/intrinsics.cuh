// Every instruction that C++ cannot spell, for sm_75 and later. The tests hold a twin of this file for the
// host, so no other kernel file may use inline PTX or a CUDA built-in beyond the thread and block indices.
#pragma once

#include "types.cuh"

__forceinline__ char* shared_memory() {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}

__forceinline__ u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__forceinline__ void sync_block() { __syncthreads(); }
__forceinline__ void sync_warp() { __syncwarp(); }

/// `value` from the lane whose number is ours xor `mask`.
__forceinline__ u32 shuffle_xor(u32 value, int mask) { return __shfl_xor_sync(~0u, value, mask); }

/// A bit for each lane of the warp.
__forceinline__ u32 warp_votes(bool vote) { return __ballot_sync(~0u, vote); }
__forceinline__ int count_bits(u32 bits) { return __popc(bits); }

/// Tells the compiler that the whole warp holds this value, so that it can live in a uniform register.
__forceinline__ int warp_uniform(int value) { return __shfl_sync(~0u, value, 0); }

__forceinline__ void atomic_add(u32* to, u32 value) { atomicAdd(to, value); }
__forceinline__ void atomic_max(u32* to, u32 value) { atomicMax(to, value); }

/// Has the L2 cache add four aligned floats, and does not wait for it. Subnormals count as zero. From sm_90
/// on.
__forceinline__ void add_to_memory(f32* global, const f32 (&values)[4]) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(global), "f"(values[0]), "f"(values[1]),
               "f"(values[2]), "f"(values[3])
               : "memory");
}

// Dependent launch. Every kernel must wait before it touches anything but constants.

__forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__forceinline__ void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Bits and conversions.

__forceinline__ u32 bits_of(float value) { return __float_as_uint(value); }
__forceinline__ u64 bits_of(double value) { return __double_as_longlong(value); }
__forceinline__ float float_from_bits(u32 bits) { return __uint_as_float(bits); }
__forceinline__ double double_from_bits(u64 bits) { return __longlong_as_double(bits); }

__forceinline__ float low_half(u32 pair) {
  float value;
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, low; }" : "=f"(value) : "r"(pair));
  return value;
}

__forceinline__ float high_half(u32 pair) {
  float value;
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, high; }" : "=f"(value) : "r"(pair));
  return value;
}

__forceinline__ u32 pack_halves(float low, float high) {
  u32 pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
  asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

/// From sm_80 on.
__forceinline__ u32 pack_bfloats(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

/// The nearest TF32, from sm_80 on. Tensor cores would truncate, which shrinks every sum.
__forceinline__ u32 round_to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(float_from_bits(bits)));
  return bits;
}

/// Two values as the nearest `i8` or `u8`, with the low half of `above` above them. NaN becomes zero. From
/// sm_80 on, this is one instruction.
template <class Byte>
__forceinline__ u32 pack_bytes(float low, float high, u32 above) {
#define PACK_BYTES(type)                                                \
  asm("{ .reg .s32 a, b; cvt.rni.s32.f32 a, %2; cvt.rni.s32.f32 b, %1;" \
      " cvt.pack.sat." type ".s32.b32 %0, a, b, %0; }"                  \
      : "+r"(above)                                                     \
      : "f"(low), "f"(high))
  if constexpr (kSame<Byte, i8>) {
    PACK_BYTES("s8");
  } else {
    PACK_BYTES("u8");
  }
#undef PACK_BYTES
  return above;
}

/// Two values as the nearest finite E4M3, from sm_89 on.
__forceinline__ u16 pack_fp8(float low, float high) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
  return pair;
}

/// Two E4M3 as two halves, which hold them exactly.
__forceinline__ u32 halves_of_fp8(u16 pair) {
  u32 halves;
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
#else
  // Moved into place, a value is 256 times too small. Only NaN carries into the exponent's top bit.
  const u32 spread = __byte_perm(pair, 0, 0x1404);
  const u32 magnitudes = spread >> 1 & 0x3f803f80;
  halves = (spread & 0x80008000) | magnitudes | ((magnitudes + 0x00800080) & 0x40004000);
  asm("mul.f16x2 %0, %0, %1;" : "+r"(halves) : "r"(0x5c005c00));
#endif
  return halves;
}

// Arithmetic.

/// Runs `INSTRUCTION` with both of PTX's spellings for two factors that are each `i8` or `u8`.
#define FOR_BYTE_TYPES(Left, Right, INSTRUCTION)       \
  if constexpr (kSame<Left, i8> && kSame<Right, i8>) { \
    INSTRUCTION("s8.s8", "s32.s32");                   \
  } else if constexpr (kSame<Left, i8>) {              \
    INSTRUCTION("s8.u8", "s32.u32");                   \
  } else if constexpr (kSame<Right, i8>) {             \
    INSTRUCTION("u8.s8", "u32.s32");                   \
  } else {                                             \
    INSTRUCTION("u8.u8", "u32.u32");                   \
  }

/// `sum` plus the products of four pairs of bytes.
template <class Left, class Right>
__forceinline__ i32 dot_bytes(u32 a, u32 b, i32 sum) {
#define DOT(as_bytes, as_words) asm("dp4a." as_words " %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b))
  FOR_BYTE_TYPES(Left, Right, DOT)
#undef DOT
  return sum;
}

__forceinline__ float max_keeping_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a < b || b != b ? b : a;
#endif
}

__forceinline__ float min_keeping_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return b < a || b != b ? b : a;
#endif
}

/// Within two units in the last place, as is `quick_reciprocal`.
__forceinline__ float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__forceinline__ float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Good to 11 bits, so only for results that are stored in 16 bits or fewer.
__forceinline__ float rough_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Copies to shared memory. Before sm_80 they pass through registers and finish at once.

/// Reads the first `bytes` of 16, and fills the rest with zeros.
__forceinline__ void copy_async(void* shared, const void* global, int bytes = 16) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(bytes)
               : "memory");
#else
  *static_cast<Words<4>*>(shared) = bytes == 16 ? *static_cast<const Words<4>*>(global) : Words<4>{};
#pragma unroll 1
  for (int i = 0; i < bytes % 16; ++i) static_cast<u8*>(shared)[i] = static_cast<const u8*>(global)[i];
#endif
}

__forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most `kPending` of this thread's committed groups are unfinished.
template <int kPending>
__forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// Tensor cores, a warp at a time.

/// Four matrices of eight rows of 16 bytes. Lane l gives the address of row l % 8 of matrix l / 8.
__forceinline__ Words<4> load_matrices(const void* row) {
  Words<4> m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m.at[0]), "=r"(m.at[1]), "=r"(m.at[2]), "=r"(m.at[3])
               : "r"(shared_address(row))
               : "memory");
  return m;
}

/// The same for matrices of halves, each transposed.
__forceinline__ Words<4> load_matrices_transposed(const void* row) {
  Words<4> m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m.at[0]), "=r"(m.at[1]), "=r"(m.at[2]), "=r"(m.at[3])
               : "r"(shared_address(row))
               : "memory");
  return m;
}

#define MMA_16X8(shape_and_types, kind)                                                                      \
  asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : kind(d[0]), kind(d[1]), kind(d[2]), kind(d[3])                                                       \
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1))

/// Adds the product of 16 rows and 8 columns, each 32 bytes deep, to four sums. Factors of `f32` are TF32.
template <class Left, class Right>
__forceinline__ void mma_16x8(float* d, const Words<4>& a, u32 b0, u32 b1) {
  if constexpr (kSame<Left, f16>) {
#if __CUDA_ARCH__ >= 800
    MMA_16X8("m16n8k16.row.col.f32.f16.f16.f32", "+f");
#else
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6},"
          " {%0, %1, %2, %3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(a.at[2 * k]), "r"(a.at[2 * k + 1]), "r"(k == 0 ? b0 : b1));
    }
#endif
  } else if constexpr (kSame<Left, bf16>) {
    MMA_16X8("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (kSame<Left, f32>) {
    MMA_16X8("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  } else {
#if __CUDA_ARCH__ >= 890 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1204
    MMA_16X8("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
#else
    // As halves. That reorders the depth, but alike for both factors.
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const u32 upper = a.at[2 * k], lower = a.at[2 * k + 1], b = k == 0 ? b0 : b1;
      const Words<4> halves = {{halves_of_fp8(upper), halves_of_fp8(lower), halves_of_fp8(upper >> 16),
                                halves_of_fp8(lower >> 16)}};
      mma_16x8<f16, f16>(d, halves, halves_of_fp8(b), halves_of_fp8(b >> 16));
    }
#endif
  }
}

template <class Left, class Right>
__forceinline__ void mma_16x8(i32* d, const Words<4>& a, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
#define MMA(as_bytes, as_words) MMA_16X8("m16n8k32.row.col.s32." as_bytes ".s32", "+r")
  FOR_BYTE_TYPES(Left, Right, MMA)
#else
#define MMA(as_bytes, as_words)                                                               \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." as_bytes ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1])                                            \
      : "r"(a.at[i]), "r"(i < 2 ? b0 : b1))
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    FOR_BYTE_TYPES(Left, Right, MMA)
  }
#endif
}

#undef MMA
#undef MMA_16X8
#undef FOR_BYTE_TYPES
