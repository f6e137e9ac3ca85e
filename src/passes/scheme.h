// Which precision each layer is to work in.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "camshaft/options.h"
#include "ir/graph.h"
#include "passes/ranges.h"

namespace camshaft::passes {

inline bool is_8_bit(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8;
}

/// Whether `pattern`, in which `*` stands for any text, is the whole of `name`.
bool matches_pattern(std::string_view pattern, std::string_view name);

/// Every precision in it is one that the device has.
struct Scheme {
  Precision precision = Precision::fp32;
  std::vector<LayerPrecision> overrides;
  /// The ONNX nodes that were measured to lose too much in 8 bits. An override outranks this.
  std::set<std::string, std::less<>> lifted;
  Ranges ranges;
  bool has_fp16 = true;
  bool has_fp8 = true;
  bool has_mma = true;  // With `has_fp16`: whether the options allow kernels on tensor cores.
  /// How much memory may go to copies of weights, to run sibling products as one.
  size_t most_merged_bytes = 0;

  /// The last override that names any of the ONNX nodes whose work `node` does, or null.
  [[nodiscard]] const LayerPrecision* override_of(const Node& node) const;
  [[nodiscard]] Precision asked_of(const Node& node) const;
  /// What `node` works in, unless it comes to work in 8 bits.
  [[nodiscard]] Precision float_precision_of(const Node& node) const;
  [[nodiscard]] bool is_lifted(const Node& node) const;

  /// Whether any layer may work in 8 bits.
  [[nodiscard]] bool quantizes() const;
  /// Whether any layer may work in floats that are narrower than FP32.
  [[nodiscard]] bool narrows() const;
};

/// Tells each step that an override names what came of that.
void note_overrides(Graph& graph, const Scheme& scheme);

}  // namespace camshaft::passes
