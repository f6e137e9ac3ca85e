#include "measurement.h"

#include <algorithm>
#include <future>
#include <thread>

#include "log.h"

namespace camshaft::camexec {
namespace {

using Lanes = std::span<const std::unique_ptr<Lane>>;

/// However long the duration, each lane keeps only so many of its latest queries.
constexpr int64_t most_kept_queries = 1'000'000;

void pause_for(double ms) { std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(ms)); }

/// Gives each lane a query in turn, at least once, until `is_enough(rounds, seconds)`.
template <class IsEnough>
void run_rounds(Lanes lanes, const Settings& settings, const IsEnough& is_enough) {
  const cli::Stopwatch stopwatch;
  const int64_t most_kept = std::max(most_kept_queries, settings.iterations);
  int64_t rounds = 0;
  do {
    for (const auto& lane : lanes) {
      lane->start();
      if (std::ssize(lane->finished) > most_kept) lane->finished.pop_front();
    }
    if (settings.idle_ms > 0) {
      for (const auto& lane : lanes) lane->finish();
      pause_for(settings.idle_ms);
    }
  } while (!is_enough(++rounds, stopwatch.seconds()) && !cli::was_interrupted());
  for (const auto& lane : lanes) lane->finish();
}

/// Runs all the lanes from this thread, or each from its own, and takes their queries.
template <class IsEnough>
std::vector<Query> run_lanes(Lanes lanes, const Settings& settings, const IsEnough& is_enough) {
  const size_t own_count = settings.threads ? 1 : lanes.size();
  std::vector<std::future<void>> others;
  for (size_t k = own_count; k < lanes.size(); ++k)
    others.push_back(
        std::async(std::launch::async, [&, k] { run_rounds(lanes.subspan(k, 1), settings, is_enough); }));
  run_rounds(lanes.first(own_count), settings, is_enough);
  for (std::future<void>& other : others) other.get();

  std::vector<Query> queries;
  for (const auto& lane : lanes)
    std::ranges::copy(std::exchange(lane->finished, {}), std::back_inserter(queries));
  std::ranges::sort(queries, {}, [](const Query& query) { return query.upload.start; });
  return queries;
}

}  // namespace

double Trace::wall_ms() const {
  double end = 0;
  for (const Query& query : queries) end = std::max(end, query.download.end);
  return end - queries.front().upload.start;
}

Trace measure(const Engine& engine, const Data& inputs, const Settings& settings) {
  const cli::Stopwatch clock;
  std::vector<std::unique_ptr<Lane>> lanes(settings.streams);
  for (std::unique_ptr<Lane>& lane : lanes) lane = make_lane(engine, inputs, settings, clock);
  if (engine.device() != "cpu" && !is_timed_by_gpu(engine))
    warn("This engine runs on data in host memory, so its GPU Compute Time includes the copies");

  pause_for(settings.sleep_ms);
  const cli::InterruptGuard guard;
  info("Starting inference");
  const auto is_warm = [&](int64_t /*rounds*/, double seconds) {
    return 1000 * seconds >= settings.warm_up_ms;
  };
  const auto is_measured = [&](int64_t rounds, double seconds) {
    return settings.seconds && seconds >= *settings.seconds && rounds >= settings.iterations;
  };
  const cli::Stopwatch warming;
  Trace trace = {.warm_up_queries = run_lanes(lanes, settings, is_warm).size(),
                 .warm_up_ms = 1000 * warming.seconds()};
  trace.queries = run_lanes(lanes, settings, is_measured);
  return trace;
}

}  // namespace camshaft::camexec
