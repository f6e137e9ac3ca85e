// One stream of queries: a context, its buffers, and the clocks that time it.
#pragma once

#include <deque>
#include <memory>

#include "camshaft/engine.h"
#include "cli/console.h"
#include "settings.h"

namespace camshaft::camexec {

/// In milliseconds, on the clock that all lanes share.
struct Period {
  double start = 0;
  double end = 0;

  [[nodiscard]] double ms() const { return end - start; }
};

/// The times of one inference.
struct Query {
  Period enqueue;
  Period upload;
  Period compute;
  Period download;

  [[nodiscard]] double latency() const { return upload.ms() + compute.ms() + download.ms(); }
};

class Lane {
 public:
  virtual ~Lane() = default;

  /// Starts a query. It first waits for an earlier one if too many are under way.
  virtual void start() = 0;
  /// Waits for them all.
  virtual void finish() = 0;

  std::deque<Query> finished;
};

/// Whether the GPU times the copies and the kernels apart. Otherwise the host times each run as a whole.
bool is_timed_by_gpu(const Engine& engine);

/// `inputs` must outlive the lane.
std::unique_ptr<Lane> make_lane(const Engine& engine, const Data& inputs, const Settings& settings,
                                const cli::Stopwatch& clock);

}  // namespace camshaft::camexec
