#include "base/small_types.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/e4m3.h"
#include "base/element.h"
#include "base/text.h"

namespace camshaft {
namespace {

/// What a format does with the codes that are not numbers.
enum class Specials : uint8_t {
  none,
  ieee,           // The greatest exponent is for infinity and NaN.
  last_is_nan,    // The greatest magnitude is NaN.
  negative_zero,  // What would be -0 is NaN.
};

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  [[nodiscard]] constexpr uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  [[nodiscard]] constexpr uint32_t largest() const {
    if (specials == Specials::ieee) return sign_bit() - (1U << mantissa_bits) - 1;
    return sign_bit() - (specials == Specials::last_is_nan ? 2 : 1);
  }
};

constexpr float small_nan = std::numeric_limits<float>::quiet_NaN();
constexpr uint8_t power_nan = 0xff;

/// Of all but f8e8m0, which has neither sign nor zero.
FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::f8e4m3fn: return {4, 3, 7, Specials::last_is_nan};
    case DType::f8e4m3fnuz: return {4, 3, 8, Specials::negative_zero};
    case DType::f8e5m2: return {5, 2, 15, Specials::ieee};
    case DType::f8e5m2fnuz: return {5, 2, 16, Specials::negative_zero};
    case DType::f6e2m3: return {2, 3, 1, Specials::none};
    case DType::f6e3m2: return {3, 2, 3, Specials::none};
    case DType::f4e2m1: return {2, 1, 1, Specials::none};
    default: throw internal_error("{} is not a small float", dtype);
  }
}

bool is_small_signed(DType dtype) { return dtype == DType::i4 || dtype == DType::i2; }

float decode_float(const FloatFormat& format, uint32_t code) {
  const uint32_t magnitude = code & (format.sign_bit() - 1);
  const bool negative = (code & format.sign_bit()) != 0;
  if (format.specials == Specials::negative_zero && negative && magnitude == 0) return small_nan;

  const uint32_t unit = 1U << format.mantissa_bits;
  const auto exponent = static_cast<int>(magnitude / unit);
  const uint32_t significand = magnitude % unit + (exponent > 0 ? unit : 0);
  float value =
      std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - format.bias - format.mantissa_bits);
  if (magnitude > format.largest()) {
    const bool is_infinite = format.specials == Specials::ieee && magnitude == format.largest() + 1;
    value = is_infinite ? std::numeric_limits<float>::infinity() : small_nan;
  }
  return negative ? -value : value;
}

/// The code that `magnitude` would have if exponents went on for ever.
uint32_t rounded_magnitude(const FloatFormat& format, float magnitude) {
  const float least_normal = std::ldexp(1.0F, 1 - format.bias);
  if (magnitude < least_normal)
    return static_cast<uint32_t>(std::nearbyint(std::ldexp(magnitude / least_normal, format.mantissa_bits)));
  const int dropped = 23 - format.mantissa_bits;
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (static_cast<uint32_t>(127 - format.bias) << 23);
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

uint32_t encode_float(const FloatFormat& format, float value) {
  const uint32_t sign = std::signbit(value) ? format.sign_bit() : 0;
  const uint32_t magnitude = rounded_magnitude(format, std::abs(value));
  const bool fits = magnitude <= format.largest();
  switch (format.specials) {
    case Specials::none:
      return std::isnan(value) ? sign ^ format.sign_bit() : sign | std::min(magnitude, format.largest());
    case Specials::negative_zero:
      if (!fits) return format.sign_bit();
      return magnitude == 0 ? 0 : sign | magnitude;
    case Specials::ieee:
      if (std::isnan(value)) return sign | (format.largest() + 3);
      [[fallthrough]];
    default: return sign | std::min(magnitude, format.largest() + 1);
  }
}

uint8_t encode_power(float value) {
  if (!(value > 0)) return power_nan;
  // The least power, 2^-127, is a subnormal float, and so is the point half way to the next.
  if (value < 0x1.8p-127F) return 0;
  return static_cast<uint8_t>((std::bit_cast<uint32_t>(value) + (1U << 22)) >> 23);
}

}  // namespace

int bit_width_of(DType dtype) {
  switch (dtype) {
    case DType::u2:
    case DType::i2: return 2;
    case DType::u4:
    case DType::i4:
    case DType::f4e2m1: return 4;
    case DType::f6e2m3:
    case DType::f6e3m2: return 6;
    default: return 8 * static_cast<int>(size_of(dtype));
  }
}

float decode_small(DType dtype, uint8_t code) {
  if (dtype == DType::f8e8m0) return code == power_nan ? small_nan : std::ldexp(1.0F, code - 127);
  if (is_float(dtype)) return decode_float(format_of(dtype), code);
  const int count = 1 << bit_width_of(dtype);
  const int value = code % count;
  return static_cast<float>(is_small_signed(dtype) && value >= count / 2 ? value - count : value);
}

uint8_t encode_small_float(DType dtype, float value) {
  if (dtype == DType::f8e4m3fn) return encode_e4m3(value);
  if (dtype == DType::f8e8m0) return encode_power(value);
  return static_cast<uint8_t>(encode_float(format_of(dtype), value));
}

std::pair<float, float> range_of_small(DType dtype) {
  if (dtype == DType::f8e8m0) return {0x1p-127F, 0x1p127F};
  if (is_float(dtype)) {
    const float largest = decode_float(format_of(dtype), format_of(dtype).largest());
    return {-largest, largest};
  }
  const auto count = static_cast<float>(1 << bit_width_of(dtype));
  return is_small_signed(dtype) ? std::pair(-count / 2, count / 2 - 1) : std::pair(0.0F, count - 1);
}

}  // namespace camshaft
