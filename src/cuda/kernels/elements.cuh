// Converting elements, and moving runs of them with the widest instructions that their alignment allows.
#pragma once

#include "intrinsics.cuh"
#include "small_types.cuh"

template <class T>
__forceinline__ Wide<T> widen(T value) {
  if constexpr (kSame<T, f16>) {
    return low_half(value.bits);
  } else if constexpr (kSame<T, bf16>) {
    return float_from_bits(u32{value.bits} << 16);
  } else if constexpr (kIsSmall<T>) {
    return value.number();
  } else {
    return value;
  }
}

/// The cast that src/base/element.h defines, from an arithmetic type.
template <class To, class From>
__forceinline__ To convert(From value) {
  if constexpr (kSame<To, f16>) {
    return {u16(pack_halves(f32(value), 0))};
  } else if constexpr (kSame<To, bf16>) {
    const u32 bits = bits_of(f32(value));
    return {u16(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  } else if constexpr (kIsSmall<To>) {
    return {u8(To::code_of(convert<Wide<To>>(value)))};
  } else if constexpr (kIsFloat<From> && kSame<To, u64>) {
    return value >= From(0x1p64) ? ~u64{0} : value > 0 ? u64(value) : 0;
  } else if constexpr (kIsFloat<From> && kSame<Wide<To>, i64>) {
    constexpr i64 kLargest = ~u64{0} >> 1;
    return To(value != value           ? 0
              : value >= From(0x1p63)  ? kLargest
              : value <= From(-0x1p63) ? ~kLargest
                                       : i64(value));
  } else {
    return To(value);
  }
}

/// A value that is converted as src/ir/saturation.h defines, to `i8`, `u8` or `f8e4m3fn`.
struct Saturating {
  f32 value;
};

/// The two bytes, with the low half of `above` above them.
template <class To>
__forceinline__ u32 pack_saturated(Saturating low, Saturating high, u32 above) {
  if constexpr (kIsByte<To>) {
    return pack_bytes<To>(low.value, high.value, above);
  } else if constexpr (__CUDA_ARCH__ >= 890) {
    return above << 16 | pack_fp8(low.value, high.value);
  } else {
    const auto code = [](f32 x) { return To::code_of(min_keeping_nan(max_keeping_nan(x, -448), 448)); };
    return above << 16 | code(high.value) << 8 | code(low.value);
  }
}

template <class To>
__forceinline__ To convert(Saturating value) {
  const u8 byte = pack_saturated<To>(value, {}, 0);
  if constexpr (kIsByte<To>) {
    return byte;
  } else {
    return {byte};
  }
}

template <class To, class From>
__forceinline__ Wide<To> cast(From value) {
  return widen(convert<To>(value));
}

/// Neighbouring elements as they lie in memory. Index it only with constants, or it leaves its registers.
template <class T, int kCount>
struct Run {
  static constexpr int kBytes = kCount * sizeof(T);
  static constexpr int kWords = ceil_div(kBytes, 4);
  u32 words[kWords];

  __forceinline__ Wide<T> operator[](int lane) const {
    const u32 word = words[lane * sizeof(T) / 4];
    if constexpr (kSame<T, f16>) {
      return lane % 2 == 0 ? low_half(word) : high_half(word);
    } else if constexpr (kSame<T, f32>) {
      return float_from_bits(word);
    } else if constexpr (sizeof(T) == 8) {
      const u64 bits = u64{words[2 * lane + 1]} << 32 | word;
      return kSame<T, f64> ? T(double_from_bits(bits)) : T(bits);
    } else if constexpr (kSame<T, bf16>) {
      return widen(bf16{u16(word >> shift(lane))});
    } else if constexpr (kSame<T, f8e4m3fn>) {
      const u32 halves = halves_of_fp8(word >> shift(lane & ~1));
      return lane % 2 == 0 ? low_half(halves) : high_half(halves);
    } else if constexpr (kIsSmall<T>) {
      return T{u8(word >> shift(lane))}.number();
    } else {
      return T(Either<kSame<T, bool>, u8, T>(word >> shift(lane)));
    }
  }

  /// A byte goes into the mantissa of 1.5 * 2^23, which is four times as fast as converting it.
  __forceinline__ f32 as_float(int lane) const {
    if constexpr (kIsByte<T>) {
      return float_from_bits(dot_bytes<T, u8>(words[lane / 4], 1u << shift(lane), 0x4b400000)) - 0x1.8p23f;
    } else {
      return (*this)[lane];
    }
  }

  /// The lane must still be zero.
  __forceinline__ void put(int lane, T value) {
    if constexpr (sizeof(T) == 8) {
      const u64 bits = kSame<T, f64> ? bits_of(f64(value)) : u64(value);
      words[2 * lane] = u32(bits);
      words[2 * lane + 1] = u32(bits >> 32);
    } else if constexpr (kSame<T, f32>) {
      words[lane] = bits_of(value);
    } else if constexpr (kIsNarrowFloat<T>) {
      words[lane / 2] |= u32{value.bits} << shift(lane);
    } else if constexpr (kIsSmall<T>) {
      words[lane / 4] |= u32{value.code} << shift(lane);
    } else {
      words[lane * sizeof(T) / 4] |= (u32(value) & ~0u >> (32 - 8 * sizeof(T))) << shift(lane);
    }
  }

  static constexpr int shift(int lane) { return lane * sizeof(T) % 4 * 8; }
};

/// Reads the first `count` elements at an address that is a multiple of `kAlignment` bytes. The rest are
/// zero.
template <int kCount, int kAlignment, class T>
__forceinline__ Run<T, kCount> load_run(const T* from, int count = kCount) {
  constexpr int kWidth = smaller(smaller(kAlignment, 16), Run<T, kCount>::kBytes) / 4;
  Run<T, kCount> run = {};
  if constexpr (kWidth > 0) {
    if (count == kCount) {
#pragma unroll
      for (int i = 0; i < run.kWords; i += kWidth) {
        const auto piece = reinterpret_cast<const Words<kWidth>*>(from)[i / kWidth];
#pragma unroll
        for (int j = 0; j < kWidth; ++j) run.words[i + j] = piece.at[j];
      }
      return run;
    }
  }
#pragma unroll
  for (int lane = 0; lane < kCount; ++lane) {
    if (lane < count) run.put(lane, from[lane]);
  }
  return run;
}

/// Converts and writes the first `count` values, and touches nothing beyond them.
template <int kAlignment, class T, class Value, int kCount>
__forceinline__ void store_run(T* to, const Value (&values)[kCount], int count = kCount) {
  constexpr int kWidth = smaller(smaller(kAlignment, 16), Run<T, kCount>::kBytes) / 4;
  if constexpr (kWidth > 0) {
    if (count == kCount) {
      Run<T, kCount> run = {};
#pragma unroll
      for (int lane = 0; lane < kCount; ++lane) {
        if constexpr (kSame<T, f16>) {
          run.words[lane / 2] = pack_halves(values[lane & ~1], values[lane | 1]);
        } else if constexpr (kSame<T, bf16> && __CUDA_ARCH__ >= 800) {
          run.words[lane / 2] = pack_bfloats(values[lane & ~1], values[lane | 1]);
        } else if constexpr (kSame<Value, Saturating>) {
          const Value* const four = values + (lane & ~3);
          if (lane % 4 == 0)
            run.words[lane / 4] = pack_saturated<T>(four[0], four[1], pack_saturated<T>(four[2], four[3], 0));
        } else {
          run.put(lane, convert<T>(values[lane]));
        }
      }
#pragma unroll
      for (int i = 0; i < run.kWords; i += kWidth) {
        Words<kWidth> piece;
#pragma unroll
        for (int j = 0; j < kWidth; ++j) piece.at[j] = run.words[i + j];
        reinterpret_cast<Words<kWidth>*>(to)[i / kWidth] = piece;
      }
      return;
    }
  }
#pragma unroll
  for (int lane = 0; lane < kCount; ++lane) {
    if (lane < count) to[lane] = convert<T>(values[lane]);
  }
}
