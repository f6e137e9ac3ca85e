// The C++ type behind each `DType`, and conversion between them.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/error.h"
#include "camshaft/tensor.h"

namespace camshaft {

constexpr bool is_byte(DType dtype) { return dtype == DType::i8 || dtype == DType::u8; }

/// IEEE binary16, for storage only.
struct Half {
  uint16_t bits = 0;

  static constexpr float largest = 65504;
  /// Below this it has ever fewer digits.
  static constexpr float least_normal = 0x1p-14F;

  static Half from(float value) {
    const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    // Adding one half makes the float unit round to the spacing of subnormal halves.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    const uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    const uint32_t finite = magnitude < 113U << 23 ? subnormal : normal;
    return {static_cast<uint16_t>(sign | (magnitude >= 143U << 23 ? beyond : finite))};
  }

  explicit operator float() const {
    const uint32_t shifted = (bits & 0x7fffU) << 13;
    const float magnitude = (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(shifted | 0x7f800000)
                                                      : std::bit_cast<float>(shifted) * 0x1p112F;
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }
};

/// The upper half of a float, for storage only.
struct BFloat {
  uint16_t bits = 0;

  static BFloat from(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    return {static_cast<uint16_t>(std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16)};
  }

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <class T>
concept NarrowFloat = std::same_as<T, Half> || std::same_as<T, BFloat>;

/// The one meaning of a cast on every device. A float becomes an integer by truncating to 64 bits
/// (saturating, NaN as 0); integers then wrap.
template <class To, class From>
To convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (NarrowFloat<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (NarrowFloat<To>) {
    return To::from(static_cast<float>(value));
  } else if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    using Wide = std::conditional_t<std::same_as<To, uint64_t>, uint64_t, int64_t>;
    using Limits = std::numeric_limits<Wide>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    return static_cast<To>(value >= static_cast<From>(Limits::max()) ? Limits::max()
                                                                     : static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

/// Whether `dtype` is one of the types of 8 bits or fewer that C++ lacks; see small_types.h.
constexpr bool is_small(DType dtype) { return dtype >= DType::f8e4m3fn && dtype <= DType::f6e3m2; }

/// Calls `function(T{})` with the C++ type that stores `dtype`, which must not be small.
template <class Function>
decltype(auto) with_element_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::f32: return function(float{});
    case DType::f64: return function(double{});
    case DType::f16: return function(Half{});
    case DType::bf16: return function(BFloat{});
    case DType::i8: return function(int8_t{});
    case DType::i16: return function(int16_t{});
    case DType::i32: return function(int32_t{});
    case DType::i64: return function(int64_t{});
    case DType::u8: return function(uint8_t{});
    case DType::u16: return function(uint16_t{});
    case DType::u32: return function(uint32_t{});
    case DType::u64: return function(uint64_t{});
    case DType::boolean: return function(bool{});
    default: throw internal_error("element type {} has no C++ type", static_cast<int>(dtype));
  }
}

/// The unsigned integer that takes as many bytes as `dtype`, for moving elements without looking at them.
inline DType unsigned_like(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return DType::u8;
    case 2: return DType::u16;
    case 4: return DType::u32;
    default: return DType::u64;
  }
}

/// The type that expressions hold a stored element in: bool, i64, u64, f32 or f64.
constexpr DType arithmetic_type(DType dtype) {
  switch (dtype) {
    case DType::f4e2m1:
    case DType::f6e2m3:
    case DType::f6e3m2:
    case DType::f8e4m3fn:
    case DType::f8e4m3fnuz:
    case DType::f8e5m2:
    case DType::f8e5m2fnuz:
    case DType::f8e8m0:
    case DType::f16:
    case DType::bf16: return DType::f32;
    case DType::f32:
    case DType::f64:
    case DType::u64:
    case DType::boolean: return dtype;
    default: return DType::i64;
  }
}

}  // namespace camshaft
