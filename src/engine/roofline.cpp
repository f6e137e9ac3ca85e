#include "camshaft/roofline.h"

#include <algorithm>

#include "engine/state.h"

namespace camshaft {
namespace {

/// The tiling of the graph or segment that each step belongs to.
std::vector<const tiling::Partition*> partitions_by_step(const engine::Summary& summary) {
  if (!summary.is_program) return {summary.steps.size(), &summary.partitions.at(0)};
  std::vector<const tiling::Partition*> partitions;
  for (size_t k = 0; k < summary.segments.size(); ++k)
    partitions.insert(partitions.end(), summary.segments[k].step_count, &summary.partitions.at(k));
  return partitions;
}

/// Adds what a step does in one run of its graph, over all its tiles.
void add_work(StepCost& cost, const engine::Work& work, const tiling::Partition& partition, Sizes sizes) {
  double tile_count = 1;
  if (work.part < partition.parts.size()) {
    for (const tiling::Sweep& sweep : partition.parts[work.part].sweeps) {
      const tiling::Sweep::Tiles tiles = sweep.at(sizes);
      tile_count *= static_cast<double>(tiles.count);
      sizes.insert(sizes.end(), {0, tiles.length});
    }
  }
  cost.flop = cost.flop.value_or(0) + tile_count * work.flop_at(sizes);
  cost.bytes = cost.bytes.value_or(0) + tile_count * work.bytes_at(sizes);
}

std::optional<double> floor_ms_of(const StepCost& cost, std::string_view arithmetic, const Peaks& peaks) {
  if (!cost.flop || !cost.bytes) return std::nullopt;
  std::optional<double> ms;
  if (peaks.bytes_per_second > 0) ms = 1000 * *cost.bytes / peaks.bytes_per_second;
  const auto peak = peaks.flop_per_second.find(arithmetic);
  if (*cost.flop > 0 && peak != peaks.flop_per_second.end())
    ms = std::max(ms.value_or(0), 1000 * *cost.flop / peak->second);
  return ms;
}

}  // namespace

Roofline Context::roofline(const Data& inputs) {
  const engine::Summary& summary = state_->engine->summary;
  const std::vector<const tiling::Partition*> partitions = partitions_by_step(summary);
  Roofline result = {state_->engine->backend->peaks(), {}};
  const auto is_known = [&](size_t k) { return k < summary.work.size() && summary.work[k].is_known; };
  for (size_t k = 0; k < summary.steps.size(); ++k)
    result.steps.push_back(is_known(k) ? StepCost{.flop = 0, .bytes = 0} : StepCost());

  const Allowance::Scope scope(state_->allowance);
  const std::vector<double> times =
      state_->profile(inputs, [&](size_t first, size_t count, const Sizes& sizes) {
        for (size_t k = first; k < first + count; ++k) {
          if (is_known(k)) add_work(result.steps[k], summary.work[k], *partitions.at(k), sizes);
        }
      });
  for (size_t k = 0; k < result.steps.size(); ++k) {
    StepCost& cost = result.steps[k];
    cost.ms = k < times.size() ? times[k] : 0;
    if (is_known(k)) cost.floor_ms = floor_ms_of(cost, summary.work[k].arithmetic, result.peaks);
  }
  return result;
}

}  // namespace camshaft
