// TensorRT's calibration cache: a header, then a line for each tensor with the bits of its scale.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "passes/ranges.h"

namespace camshaft::calibration {

/// What scales were made from. A cache holds it as entries for tensors that no model has, which other readers
/// have no cause to look up.
struct Provenance {
  static constexpr std::string_view invented = "invented";

  std::string model;        // A digest.
  std::string data;         // A digest of the samples, whatever their names and order.
  std::string preparation;  // A digest of the shapes, and of what is done to pictures.
  std::string method;       // Such as "entropy" or "percentile 99.99".
};

struct Cache {
  std::string text;  // Without blank lines, carriage returns or a byte-order mark.
  passes::Ranges ranges;
  std::optional<Provenance> provenance;  // Unset for a cache that another program wrote.

  /// Whether `content` is meant as a cache, be it sound or damaged.
  static bool recognises(std::string_view content);
  /// Whether Camshaft wrote it, be it sound or damaged.
  static bool is_ours(std::string_view content);
  /// Errors name the line.
  static Cache parse(std::string_view content);
  /// Its ranges are those that reading its text gives, so a build from data equals one from the cache.
  static Cache of(const passes::Ranges& ranges, const Provenance& provenance);

  [[nodiscard]] bool is_invented() const { return provenance && provenance->method == Provenance::invented; }
};

}  // namespace camshaft::calibration
