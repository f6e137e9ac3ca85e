// How far an output is from what it should be.
#pragma once

#include <limits>
#include <string>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft {

struct Difference {
  /// `norm(got - expected) / norm(expected)`, or the numerator alone if only zeros are expected. NaN if the
  /// types or shapes differ.
  double error = std::numeric_limits<double>::quiet_NaN();
  double largest_difference = std::numeric_limits<double>::quiet_NaN();
  double tolerance = 0;
  int64_t unequal_specials = 0;  ///< The places where a NaN or an infinity does not match.
  int64_t equal_specials = 0;    ///< And those where one does.
  std::string fault;             ///< Why it fails, if it does.

  [[nodiscard]] bool passed() const { return fault.empty(); }
};

/// Types, shapes, integers, infinities and NaNs must match exactly; other floats to within `tolerance`.
Difference compare(const Tensor& got, const Tensor& expected, double tolerance);
/// For sequences, the comparison of the first tensor that fails, or else of the one with the largest error.
Difference compare(const Datum& got, const Datum& expected, double tolerance);

/// Where an engine's 8-bit products come from. A model's own quantisation is part of what is expected, so
/// only a calibrated engine may stray further.
enum class Quantization : uint8_t { none, own, calibrated };

Quantization quantization_of(const Engine& engine);
/// The error that the engine's precisions explain, in an output of this type.
double default_tolerance(const Engine& engine, DType dtype);

/// For example "f32[2,3]", "a sequence of 4 tensors" or "nothing".
std::string describe_datum(const Datum& datum);

}  // namespace camshaft
#pragma GCC visibility pop
