#pragma once

#include <vector>

#include "measurement.h"

namespace camshaft::camexec {

/// Of one time or more, in milliseconds.
class Statistics {
 public:
  explicit Statistics(std::vector<double> times);

  [[nodiscard]] double total() const;
  [[nodiscard]] double mean() const;
  [[nodiscard]] double median() const;
  [[nodiscard]] double percentile(double percent) const;

 private:
  std::vector<double> sorted_;
};

/// The averages and the performance summary, in the words that scripts look for.
void print_summary(const Trace& trace, const Settings& settings);

}  // namespace camshaft::camexec
