#include "camshaft/comparison.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace camshaft {
namespace {

/// Long doubles hold every 64-bit integer, and the square of every double.
struct Tally {
  long double squared = 0;
  long double expected_squared = 0;
  long double largest = 0;
  int64_t unequal = 0;
  int64_t unequal_specials = 0;
  int64_t equal_specials = 0;

  void add(long double got, long double expected) {
    if (!std::isfinite(got) || !std::isfinite(expected)) {
      ++(got == expected || (std::isnan(got) && std::isnan(expected)) ? equal_specials : unequal_specials);
      return;
    }
    squared += (got - expected) * (got - expected);
    expected_squared += expected * expected;
    largest = std::max(largest, std::abs(got - expected));
    if (got != expected) ++unequal;
  }
};

template <class T>
Tally tally_as(DType dtype, const Tensor& got, const Tensor& expected) {
  const Tensor wide_got = got.converted(dtype);
  const Tensor wide_expected = expected.converted(dtype);
  const std::span<const T> ours = wide_got.values<T>();
  const std::span<const T> theirs = wide_expected.values<T>();
  Tally tally;
  for (size_t i = 0; i < ours.size(); ++i) tally.add(ours[i], theirs[i]);
  return tally;
}

Tally tally_of(const Tensor& got, const Tensor& expected) {
  if (is_float(got.dtype())) return tally_as<double>(DType::f64, got, expected);
  if (got.dtype() == DType::u64) return tally_as<uint64_t>(DType::u64, got, expected);
  return tally_as<int64_t>(DType::i64, got, expected);
}

bool multiplies_in_8_bits(const StepInfo& step) {
  return (step.operation == "Conv" || step.operation == "MatMul") &&
         (step.precision == "int8" || step.precision == "fp8");
}

/// The engine's own precision, or that of a layer which was set to fewer digits.
Precision coarsest_precision(const Engine& engine) {
  Precision coarsest = engine.precision();
  for (const StepInfo& step : engine.steps()) {
    if (step.note.empty()) continue;
    if (step.precision == name_of(Precision::bf16)) return Precision::bf16;
    if (step.precision == name_of(Precision::fp16) && coarsest == Precision::fp32) coarsest = Precision::fp16;
  }
  return coarsest;
}

}  // namespace

Difference compare(const Tensor& got, const Tensor& expected, double tolerance) {
  Difference result{.tolerance = is_float(got.dtype()) ? tolerance : 0};
  if (got.dtype() != expected.dtype() || got.shape() != expected.shape()) {
    result.fault = fmt::format("got {}, expected {}", describe(got), describe(expected));
    return result;
  }
  const Tally found = tally_of(got, expected);
  result.error = static_cast<double>(
      std::sqrt(found.squared / (found.expected_squared > 0 ? found.expected_squared : 1)));
  result.largest_difference = static_cast<double>(found.largest);
  result.unequal_specials = found.unequal_specials;
  result.equal_specials = found.equal_specials;
  if (found.unequal_specials > 0) {
    result.fault =
        fmt::format("NaN or infinity does not match in {} of {} values", found.unequal_specials, got.size());
  } else if (!is_float(got.dtype()) && found.unequal > 0) {
    result.fault = fmt::format("{} of {} integers differ", found.unequal, got.size());
  } else if (result.error > result.tolerance) {
    result.fault = fmt::format("the error is above {:g}", result.tolerance);
  }
  return result;
}

Difference compare(const Datum& got, const Datum& expected, double tolerance) {
  if (std::holds_alternative<Tensor>(got) && std::holds_alternative<Tensor>(expected))
    return compare(std::get<Tensor>(got), std::get<Tensor>(expected), tolerance);
  if (describe_datum(got) != describe_datum(expected)) {
    return {
        .tolerance = tolerance,
        .fault = fmt::format("it is {}, but should be {}", describe_datum(got), describe_datum(expected))};
  }
  Difference worst = {0, 0, tolerance};
  const auto* members = std::get_if<Sequence>(&got);
  for (size_t k = 0; members != nullptr && k < members->size() && worst.passed(); ++k) {
    Difference each = compare((*members)[k], std::get<Sequence>(expected)[k], tolerance);
    if (!each.passed()) each.fault = fmt::format("in tensor {}, {}", k, each.fault);
    if (!each.passed() || each.error > worst.error) worst = std::move(each);
  }
  return worst;
}

Quantization quantization_of(const Engine& engine) {
  if (std::ranges::none_of(engine.steps(), multiplies_in_8_bits)) return Quantization::none;
  return engine.calibration_cache().empty() ? Quantization::own : Quantization::calibrated;
}

double default_tolerance(const Engine& engine, DType dtype) {
  if (quantization_of(engine) == Quantization::calibrated) return 1e-1;
  const Precision precision = coarsest_precision(engine);
  if (precision == Precision::bf16 || dtype == DType::bf16) return 4e-2;  // Three bits fewer than FP16.
  return precision != Precision::fp32 || dtype == DType::f16 ? 5e-3 : 1e-4;
}

std::string describe_datum(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return describe(*tensor);
  const auto* sequence = std::get_if<Sequence>(&datum);
  if (sequence == nullptr) return "nothing";
  return fmt::format("a sequence of {} tensor{}", sequence->size(), sequence->size() == 1 ? "" : "s");
}

}  // namespace camshaft
