// The timed runs.
#pragma once

#include <vector>

#include "lanes.h"

namespace camshaft::camexec {

struct Trace {
  size_t warm_up_queries = 0;
  double warm_up_ms = 0;
  std::vector<Query> queries;  ///< Those after the warm-up, in the order that they began. Never empty.

  [[nodiscard]] double wall_ms() const;
};

/// Warms up, and then runs until both the iterations and the duration are met, or until Ctrl-C.
Trace measure(const Engine& engine, const Data& inputs, const Settings& settings);

}  // namespace camshaft::camexec
