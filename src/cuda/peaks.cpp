#include "cuda/peaks.h"

#include <algorithm>
#include <array>

#include "cuda/driver.h"

namespace camshaft::cuda {
namespace {

/// Dense multiply-adds in a cycle of one multiprocessor.
struct MultiplyRates {
  int sm;
  int fp32;
  int fp16;  // On tensor cores, summed in FP32.
};

constexpr auto multiply_rates = std::to_array<MultiplyRates>({
    {75, 64, 512},
    {80, 64, 1024},
    {86, 128, 512},
    {87, 128, 1024},
    {89, 128, 512},
    {90, 128, 2048},
    {100, 128, 4096},
    {120, 128, 512},
});

// The driver's numbers for attributes that only this file reads.
constexpr int clock_khz_attribute = 13;
constexpr int memory_clock_khz_attribute = 36;
constexpr int memory_bus_bits_attribute = 37;

}  // namespace

Peaks peaks_of_device(int ordinal, const Target& target) {
  const auto attribute = [&](int which) {
    int value = 0;
    return driver().device_attribute.unchecked(&value, which, ordinal) == 0 ? static_cast<double>(value) : 0;
  };
  Peaks peaks;
  // Data moves on both edges of the clock. An integrated GPU's memory is the host's, with its own clock.
  if (!target.is_integrated)
    peaks.bytes_per_second =
        2e3 * attribute(memory_clock_khz_attribute) * attribute(memory_bus_bits_attribute) / 8;

  const auto* const rates = std::ranges::find(multiply_rates, target.sm, &MultiplyRates::sm);
  const double per_rate = 2e3 * attribute(clock_khz_attribute) * target.multiprocessors;
  if (rates == multiply_rates.end() || per_rate <= 0) return peaks;
  // GeForce cards take twice as long over products of floats that are summed in FP32.
  const double halves = per_rate * rates->fp16 / (target.name.find("GeForce") != std::string::npos ? 2 : 1);
  peaks.flop_per_second = {
      {"fp32", per_rate * rates->fp32}, {"fp16", halves}, {"int8", 2 * per_rate * rates->fp16}};
  if (target.sm >= 80) peaks.flop_per_second.insert({{"bf16", halves}, {"tf32", halves / 2}});
  if (target.sm >= 89) peaks.flop_per_second.emplace("fp8", 2 * halves);
  return peaks;
}

}  // namespace camshaft::cuda
