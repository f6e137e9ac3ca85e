#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/reporter.h"
#include "camshaft/options.h"
#include "ir/signature.h"
#include "passes/ranges.h"

namespace camshaft::engine {

/// Text by key. Engine files hold options so, which lets any release skip those that it does not know.
using Entries = std::map<std::string, std::string>;

/// The options that shape a plan. They are kept as they were asked for, whatever the device made of them.
struct Recipe {
  Precision precision = Precision::fp32;
  KernelFamily newest_kernels = KernelFamily::wgmma;
  std::map<std::string, ShapeRange> shapes;
  std::vector<LayerPrecision> layer_precisions;
  std::optional<double> max_error;
  std::optional<size_t> memory;

  // What was found out from calibration data, so that planning again needs none.
  std::string scales;                              // The text of a calibration cache.
  std::optional<std::vector<std::string>> lifted;  // The layers that `max_error` took out of 8 bits.

  /// Whether any layer is to have 8 bits.
  [[nodiscard]] bool needs_scales() const;
  [[nodiscard]] passes::Ranges ranges() const;

  /// Warns of each entry that only a later release understands.
  static Recipe from(const Entries& entries, const Reporter& reporter);
  [[nodiscard]] Entries entries() const;

  /// This recipe, with whatever `options` sets in its place.
  [[nodiscard]] Recipe with(const Options& options) const;
  /// In words, how `wanted` differs. `signature` is the model's under this recipe: asking for a shape that an
  /// input has anyway is no difference.
  [[nodiscard]] std::vector<std::string> differences(const Recipe& wanted, const Signature& signature) const;
};

}  // namespace camshaft::engine
