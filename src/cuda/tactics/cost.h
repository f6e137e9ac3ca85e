// A rough model of a GPU, fitted to an H200. It only has to put the best few offers near the top: the tuner
// times those.
#pragma once

#include <algorithm>
#include <cmath>

#include "cuda/target.h"

namespace camshaft::cuda::cost {

constexpr double cycles_per_us = 1750;
/// What the smallest kernel takes in a chain.
constexpr double launch_cycles = 2400;
/// For a load that hits L2.
constexpr double load_latency = 700;
/// What one multiprocessor gets each cycle when all of them ask.
constexpr double l2_bytes_per_cycle = 62;
constexpr double memory_bytes_per_cycle = 22;

/// How much longer a kernel whose threads do their own copying takes than its products and copies alone.
constexpr double mma_slack = 1.3;

/// The blocks that the busiest multiprocessor runs.
inline double blocks_on_busiest(int64_t blocks, const Target& target) {
  return std::ceil(static_cast<double>(blocks) / target.multiprocessors);
}

inline double memory_cycles(double bytes, const Target& target) {
  return bytes / memory_bytes_per_cycle / target.multiprocessors;
}

/// Two limits that overlap, though never perfectly.
inline double overlapped(double a, double b) { return std::max(a, b) + 0.11 * std::min(a, b); }

inline double microseconds(double cycles) { return (launch_cycles + cycles) / cycles_per_us; }

}  // namespace camshaft::cuda::cost
