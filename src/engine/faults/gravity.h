// A tensor on the way may be a little further off than the outputs may, and a near tie may flip an integer.
// A search for a fault must not settle for those when the outputs are far worse.
#pragma once

#include <cmath>

#include "camshaft/comparison.h"

namespace camshaft::engine {

enum class Gravity : uint8_t {
  none,
  slight,
  gross,    ///< Another shape, or an error of over `gross_factor` times the tolerance.
  special,  ///< NaNs or infinities differ.
};

constexpr double gross_factor = 10;

inline Gravity gravity_of(const Difference& difference) {
  if (difference.passed()) return Gravity::none;
  if (difference.unequal_specials > 0) return Gravity::special;
  const bool is_far = difference.tolerance > 0 && difference.error > gross_factor * difference.tolerance;
  return is_far || std::isnan(difference.error) ? Gravity::gross : Gravity::slight;
}

}  // namespace camshaft::engine
