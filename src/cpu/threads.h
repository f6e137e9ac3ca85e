#pragma once

#include <omp.h>

#include <cstdint>

namespace camshaft::cpu {

/// The indices from `begin` up to, but not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t size() const { return end - begin; }
  /// Part `part` of `parts` that differ in size by one at most.
  [[nodiscard]] Range share(int64_t part, int64_t parts) const {
    return {begin + size() * part / parts, begin + size() * (part + 1) / parts};
  }
};

/// All the threads or one: OpenMP rebuilds its team whenever the size changes.
inline int threads_worth_waking(int threads, double cycles) {
  constexpr double cycles_to_wake = 10'000;
  return cycles > cycles_to_wake ? threads : 1;
}

/// Calls `work(thread, team)` on each of a team of threads, which is smaller than asked for when the caller
/// is itself in a parallel region. `work` must not throw.
template <class Work>
void on_threads(int threads, const Work& work) {
  if (threads == 1) {
    work(0, 1);
    return;
  }
#pragma omp parallel num_threads(threads)
  work(omp_get_thread_num(), omp_get_num_threads());
}

/// Calls `work(tasks, thread)` on each thread with its share of `count` tasks. Shares are contiguous and in
/// order, so a thread tends to read what it wrote in the step before.
template <class Work>
void share_out(int threads, int64_t count, const Work& work) {
  on_threads(count == 1 ? 1 : threads,
             [&](int thread, int team) { work(Range{0, count}.share(thread, team), thread); });
}

}  // namespace camshaft::cpu
