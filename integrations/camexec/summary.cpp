#include "summary.h"

#include <algorithm>
#include <numeric>

#include "log.h"

namespace camshaft::camexec {
namespace {

using Queries = std::span<const Query>;

template <class TimeOf>
Statistics statistics_by(Queries queries, TimeOf time_of) {
  std::vector<double> times(queries.size());
  std::ranges::transform(queries, times.begin(), time_of);
  return Statistics(std::move(times));
}

Statistics latencies_of(Queries queries) { return statistics_by(queries, &Query::latency); }

Statistics times_of(Queries queries, Period Query::* period) {
  return statistics_by(queries, [&](const Query& query) { return (query.*period).ms(); });
}

void print_averages(Queries queries, size_t runs) {
  info("=== Trace details ===");
  info("Trace averages of {} runs:", runs);
  for (; queries.size() >= runs; queries = queries.subspan(runs)) {
    const Queries some = queries.first(runs);
    info("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)", runs,
         times_of(some, &Query::compute).mean(), latencies_of(some).mean(),
         times_of(some, &Query::enqueue).mean());
  }
}

void print_statistics(std::string_view title, const Statistics& times, std::span<const double> percentiles) {
  std::string line = fmt::format("{}: min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", title,
                                 times.percentile(0), times.percentile(100), times.mean(), times.median());
  for (const double percent : percentiles)
    line += fmt::format(", percentile({:g}%) = {:g} ms", percent, times.percentile(percent));
  info("{}", line);
}

}  // namespace

Statistics::Statistics(std::vector<double> times) : sorted_(std::move(times)) { std::ranges::sort(sorted_); }

double Statistics::total() const { return std::accumulate(sorted_.begin(), sorted_.end(), 0.0); }

double Statistics::mean() const { return total() / static_cast<double>(sorted_.size()); }

double Statistics::median() const {
  return (sorted_[(sorted_.size() - 1) / 2] + sorted_[sorted_.size() / 2]) / 2;
}

double Statistics::percentile(double percent) const {
  const auto slower = static_cast<size_t>((100 - percent) * static_cast<double>(sorted_.size()) / 100);
  return sorted_[sorted_.size() - 1 - std::min(slower, sorted_.size() - 1)];
}

void print_summary(const Trace& trace, const Settings& settings) {
  const Queries queries = trace.queries;
  const double wall_seconds = trace.wall_ms() / 1000;
  info("Warmup completed {} queries over {:g} ms", trace.warm_up_queries, trace.warm_up_ms);
  info("Timing trace has {} queries over {:g} s", queries.size(), wall_seconds);
  print_averages(queries, settings.averaged_runs);

  const Statistics compute = times_of(queries, &Query::compute);
  info("=== Performance summary ===");
  info("Throughput: {:g} qps", static_cast<double>(queries.size()) / wall_seconds);
  print_statistics("Latency", latencies_of(queries), settings.percentiles);
  print_statistics("Enqueue Time", times_of(queries, &Query::enqueue), settings.percentiles);
  print_statistics("H2D Latency", times_of(queries, &Query::upload), settings.percentiles);
  print_statistics("GPU Compute Time", compute, settings.percentiles);
  print_statistics("D2H Latency", times_of(queries, &Query::download), settings.percentiles);
  info("Total Host Walltime: {:g} s", wall_seconds);
  info("Total GPU Compute Time: {:g} s", compute.total() / 1000);
}

}  // namespace camshaft::camexec
