#pragma once

#include "ops/conv.h"

namespace camshaft::ops {

/// A pointwise convolution and the depthwise one after it, with no tensor between them, as in an inverted
/// residual block. The inputs are the picture, the depthwise weights and bias, and the pointwise weights and
/// bias.
///
/// Both work in f16, to which the first's result is rounded. Their epilogues see nothing but their sums.
struct ConvPair {
  static constexpr std::string_view name = "ConvPair";
  static constexpr int pointwise_weights = 3;
  static constexpr int pointwise_bias = 4;

  // Its tactic takes any pair within these limits.
  static constexpr int64_t most_input_channels = 192;
  static constexpr int64_t channel_unit = 8;  // Of the output.
  static constexpr int64_t widest_window = 5;
  static constexpr int64_t longest_stride = 2;
  static constexpr int64_t most_pixels = 1 << 28;

  Conv pointwise;
  Conv depthwise;

  [[nodiscard]] TensorType infer(std::span<const TensorType> inputs) const;
  void reference(const Evaluation& call) const;
  [[nodiscard]] std::string str() const { return fmt::format("{} then {}", pointwise, depthwise); }
};

}  // namespace camshaft::ops
