// Highway compiles this file once for each instruction set, by including it.
#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd_integers.cpp"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr hn::CappedTag<T, most_lanes> tile_tag;
constexpr auto word_lanes = static_cast<int64_t>(hn::MaxLanes(tile_tag<int32_t>));

template <class T>
HWY_INLINE auto read(const void* elements, int64_t i) {
  return hn::LoadU(tile_tag<T>, static_cast<const T*>(elements) + i);
}

/// As `static_cast` would. Only unsigned lanes can be narrowed.
template <class Tag, class Vector>
HWY_INLINE auto converted(Tag to, Vector v) {
  using To = hn::TFromD<Tag>;
  using From = hn::TFromV<Vector>;
  if constexpr (std::same_as<To, From>) {
    return v;
  } else if constexpr (std::same_as<To, float>) {
    return hn::ConvertTo(to, converted(hn::RebindToSigned<Tag>(), v));
  } else if constexpr (sizeof(To) > sizeof(From)) {
    return hn::PromoteTo(to, v);
  } else {
    return hn::TruncateTo(to, v);
  }
}

/// Takes the widest vector that a row fills, and covers a ragged end with one that overlaps.
template <class To, class From, From kOffset, int64_t kLanes>
void convert_rows(To* to, Steps to_steps, const From* from, Steps from_steps, TileSize size) {
  if constexpr (kLanes < 4) {
    for (int64_t row = 0; row < size.rows; ++row, to += to_steps.row, from += from_steps.row) {
      for (int64_t i = 0; i < size.columns; ++i)
        to[i * to_steps.column] = static_cast<To>(from[i * from_steps.column] + kOffset);
    }
  } else if (size.columns < kLanes) {
    convert_rows<To, From, kOffset, kLanes / 2>(to, to_steps, from, from_steps, size);
  } else {
    constexpr hn::CappedTag<To, kLanes> out;
    constexpr hn::CappedTag<From, kLanes> in;
    const auto convert_at = [&](int64_t i) HWY_ATTR {
      hn::StoreU(converted(out, hn::Add(hn::LoadU(in, from + i), hn::Set(in, kOffset))), out, to + i);
    };
    for (int64_t row = 0; row < size.rows; ++row, to += to_steps.row, from += from_steps.row) {
      for (int64_t i = 0; i + kLanes < size.columns; i += kLanes) convert_at(i);
      convert_at(size.columns - kLanes);
    }
  }
}

template <class To, class From, From kOffset = 0>
void convert_tile(void* to, Steps to_steps, const void* from, Steps from_steps, TileSize size) {
  constexpr int64_t widest = std::min(HWY_LANES(To), HWY_LANES(From));
  auto* const out = static_cast<To*>(to);
  const auto* const in = static_cast<const From*>(from);
  if (to_steps.column == 1 && from_steps.column == 1) {
    if (to_steps.row == size.columns && from_steps.row == size.columns) size = {1, size.count()};
    convert_rows<To, From, kOffset, widest>(out, to_steps, in, from_steps, size);
  } else if (to_steps.column == 1 && from_steps.column == 0) {
    for (int64_t row = 0; row < size.rows; ++row)
      std::fill_n(out + row * to_steps.row, size.columns,
                  static_cast<To>(in[row * from_steps.row] + kOffset));
  } else {
    convert_rows<To, From, kOffset, 1>(out, to_steps, in, from_steps, size);
  }
}

template <class Byte>
Move move_from_bytes(DType to) {
  switch (to) {
    case DType::i8:
    case DType::u8: return convert_tile<uint8_t, uint8_t>;
    case DType::i16: return convert_tile<int16_t, Byte>;
    case DType::i32: return convert_tile<int32_t, Byte>;
    case DType::f32: return convert_tile<float, Byte>;
    default: return nullptr;
  }
}

Move integer_move(DType to, DType from) {
  if (from == DType::i8) return move_from_bytes<int8_t>(to);
  if (from == DType::u8) return move_from_bytes<uint8_t>(to);
  if (from == DType::i32 && to == DType::f32) return convert_tile<float, int32_t>;
  return from == DType::i32 && is_byte(to) ? convert_tile<uint8_t, uint32_t> : nullptr;
}

template <Fn kFn>
void map_words(Fn /*fn*/, void* to, const void* a, const void* b, const void* /*c*/, int64_t count) {
  for (int64_t i = 0; i < count; i += word_lanes) {
    auto x = read<int32_t>(a, i);
    const auto y = read<int32_t>(b, i);
    if constexpr (kFn == Fn::add) x = hn::Add(x, y);
    if constexpr (kFn == Fn::subtract) x = hn::Sub(x, y);
    if constexpr (kFn == Fn::multiply) x = hn::Mul(x, y);
    if constexpr (kFn == Fn::bit_and) x = hn::And(x, y);
    if constexpr (kFn == Fn::min) x = hn::Min(x, y);
    if constexpr (kFn == Fn::max) x = hn::Max(x, y);
    hn::StoreU(x, tile_tag<int32_t>, static_cast<int32_t*>(to) + i);
  }
}

Arithmetic word_arithmetic(Fn fn) {
  switch (fn) {
    case Fn::add: return map_words<Fn::add>;
    case Fn::subtract: return map_words<Fn::subtract>;
    case Fn::multiply: return map_words<Fn::multiply>;
    case Fn::bit_and: return map_words<Fn::bit_and>;
    case Fn::min: return map_words<Fn::min>;
    case Fn::max: return map_words<Fn::max>;
    default: return nullptr;
  }
}

/// This file is compiled without contraction, so the product is rounded as the expression says.
template <class First>
HWY_INLINE auto sum_at(const void* a, const void* b, const void* c, int64_t i) {
  return hn::Add(hn::Mul(converted(tile_tag<float>, read<First>(a, i)), read<float>(b, i)),
                 read<float>(c, i));
}

/// Stores the bytes nearest to the vectors `value(i)` between the limits, or 0 for NaN.
template <class Value>
HWY_INLINE void store_nearest(void* to, int64_t count, float least, float most, const Value& value) {
  constexpr auto floats = tile_tag<float>;
  auto* const out = static_cast<uint8_t*>(to);
  // On x86 this order keeps NaN, which then converts to an integer whose lowest byte is 0.
  const auto bounded = [&](auto x) HWY_ATTR {
    return hn::Min(hn::Set(floats, most), hn::Max(hn::Set(floats, least), x));
  };
#if HWY_TARGET == HWY_AVX3
  for (int64_t i = 0; i < count; i += word_lanes)
    _mm512_mask_cvtepi32_storeu_epi8(out + i, 0xffff,
                                     _mm512_maskz_cvtps_epi32(0xffff, bounded(value(i)).raw));
#elif HWY_TARGET == HWY_AVX2
  const auto nearest = [&](int64_t i) HWY_ATTR {
    return _mm256_and_si256(_mm256_cvtps_epi32(bounded(value(i)).raw), _mm256_set1_epi32(0xff));
  };
  for (int64_t i = 0; i < count; i += 2 * word_lanes) {
    const __m256i halves = _mm256_packus_epi32(nearest(i), nearest(i + word_lanes));
    const __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i), _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
  }
#else
  constexpr hn::Rebind<uint8_t, hn::CappedTag<float, most_lanes>> bytes;
  const auto shift = hn::Set(floats, 0x1.8p23F);  // Adding it leaves the nearest integer in the lowest bits.
  for (int64_t i = 0; i < count; i += word_lanes) {
    const auto x = value(i);
    const auto shifted = hn::IfThenZeroElse(hn::IsNaN(x), hn::Add(bounded(x), shift));
    hn::StoreU(hn::TruncateTo(bytes, hn::BitCast(tile_tag<uint32_t>, shifted)), bytes, out + i);
  }
#endif
}

void saturate_to_bytes(Fn /*fn*/, void* to, const void* a, const void* b, const void* c, int64_t count) {
  const float least = *static_cast<const float*>(b);
  const float most = *static_cast<const float*>(c);
  if (std::isunordered(least, most)) {
    std::fill_n(static_cast<uint8_t*>(to), count, 0);
  } else {
    store_nearest(to, count, least, most, [=](int64_t i) HWY_ATTR { return read<float>(a, i); });
  }
}

template <class To, class First>
void multiply_add(Fn /*fn*/, void* to, const void* a, const void* b, const void* c, int64_t count) {
  if constexpr (std::same_as<To, float>) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; i += word_lanes)
      hn::StoreU(sum_at<First>(a, b, c, i), tile_tag<float>, static_cast<float*>(to) + i);
  } else {
    store_nearest(to, count, std::numeric_limits<To>::min(), std::numeric_limits<To>::max(),
                  [=](int64_t i) HWY_ATTR { return sum_at<First>(a, b, c, i); });
  }
}

template <class To>
Arithmetic multiply_add_to(DType first) {
  return first == DType::i32 ? multiply_add<To, int32_t> : multiply_add<To, float>;
}

Arithmetic multiply_add_routine(DType to, DType first) {
  if (to == DType::f32) return multiply_add_to<float>(first);
  return to == DType::i8 ? multiply_add_to<int8_t>(first) : multiply_add_to<uint8_t>(first);
}

const Integers* integer_table() {
  static constexpr Integers routines = {integer_move, convert_tile<uint8_t, uint8_t, 128>, word_arithmetic,
                                        multiply_add_routine, saturate_to_bytes};
  return &routines;
}

}  // namespace
}  // namespace camshaft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu::simd {

HWY_EXPORT(integer_table);
const Integers& integers() { return *HWY_DYNAMIC_DISPATCH(integer_table)(); }

}  // namespace camshaft::cpu::simd
#endif
