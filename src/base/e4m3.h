#pragma once

#include <bit>
#include <cstdint>

namespace camshaft {

/// `encode_small_float` for f8e4m3fn, the one small type that whole networks pass through. It has no branch,
/// so that loops over it vectorise.
inline uint8_t encode_e4m3(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t magnitude = bits & 0x7fffffff;
  // Adding this makes the float unit round to the spacing of the subnormal codes.
  constexpr float coarse = 0x1p14F;
  const int32_t subnormal =
      std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) + coarse) - std::bit_cast<int32_t>(coarse);
  const int32_t normal = (magnitude - (120 << 23) + 0x7ffff + (magnitude >> 20 & 1)) >> 20;
  const int32_t is_subnormal = -static_cast<int32_t>(magnitude < 121 << 23);
  const int32_t is_nan = -static_cast<int32_t>(normal > 0x7f);
  const int32_t code = (subnormal & is_subnormal) | (normal & ~is_subnormal) | is_nan;
  return static_cast<uint8_t>((bits >> 24 & 0x80) | (code & 0x7f));
}

}  // namespace camshaft
