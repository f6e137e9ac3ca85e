#pragma once

#include <chrono>

namespace camshaft {

/// By the wall clock.
template <class Action>
double milliseconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace camshaft
