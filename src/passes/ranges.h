// What calibration found out about a model's tensors.
#pragma once

#include <algorithm>
#include <map>
#include <string>

namespace camshaft::passes {

/// The values to represent, once the calibration method has clipped outliers. It includes zero, and is never
/// only that.
struct Range {
  float low = 0;
  float high = 0;

  [[nodiscard]] float magnitude() const { return std::max(-low, high); }

  bool operator==(const Range&) const = default;
};

/// By `Value::name`.
using Ranges = std::map<std::string, Range, std::less<>>;

}  // namespace camshaft::passes
