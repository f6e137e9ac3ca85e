#pragma once

#include <algorithm>
#include <bit>

#include "ir/op.h"

namespace camshaft::ops {

/// Sums up a float tensor of any shape for calibration, as a list of u32: the bits of its largest positive
/// element, those of its largest negative one without the sign, and the counts of its magnitudes.
///
/// The bins are of equal width, and end at a power of two. So the histograms of different samples merge
/// exactly, in any order. If an element is not finite, the first two numbers show it and the counts are zero.
struct Histogram {
  static constexpr std::string_view name = "Histogram";
  static constexpr int extremes = 2;
  static constexpr int bins_log2 = 12;
  static constexpr int bins = 1 << bins_log2;
  static constexpr int length = extremes + bins;
  static constexpr uint32_t infinity_bits = 0x7f800000;  // A NaN's are more.

  [[nodiscard]] static TensorType infer(std::span<const TensorType> inputs);
  static void reference(const Evaluation& call);
  [[nodiscard]] static std::string str() { return {}; }

  static bool takes(DType dtype) {
    return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16;
  }

  /// The power of two that turns a magnitude into its bin, given the bits of the largest.
  static float bins_per_unit(uint32_t largest) {
    const uint32_t exponent = std::max<uint32_t>(largest >> 23, bins_log2);
    return std::bit_cast<float>((253 + bins_log2 - exponent) << 23);
  }
};

}  // namespace camshaft::ops
