// From the values seen in a tensor to the range that 8 bits should cover.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "camshaft/calibration.h"
#include "passes/ranges.h"

namespace camshaft::calibration {

/// The sum of any number of `ops::Histogram`s, which does not depend on their order.
class Distribution {
 public:
  /// `histogram` must be of finite values.
  void add(std::span<const uint32_t> histogram);

  /// Empty if every value was zero.
  [[nodiscard]] passes::Range range(CalibrationMethod method, double percentile) const;

 private:
  passes::Range seen_;
  float bins_per_unit_ = 0;
  std::vector<uint64_t> counts_;
};

}  // namespace camshaft::calibration
