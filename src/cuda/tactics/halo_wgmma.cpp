// Convolution on Hopper over patches with their halo: see kernels/halo_wgmma.cuh.
#include <map>

#include "base/numeric.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/crews.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/patches.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

constexpr int slab_rows = 64;
constexpr int most_kept_steps = 32;  // Each has barriers.

struct HaloConfig : CrewConfig {
  int patches = 0;
  int stages = 0;  // Of weights.
  int taps_per_stage = 0;
  bool streams_weights = false;

  [[nodiscard]] bool wraps() const { return persistent || patches < block_steps; }
  [[nodiscard]] int stage_bytes() const { return taps_per_stage * tile.columns * row_bytes; }
  [[nodiscard]] int patch_bytes(const Plane& plane) const {
    const Patch patch(tile, plane);
    return patch.planes * round_up(patch.lines * patch.pitch * row_bytes, 1024);
  }
  [[nodiscard]] int shared_bytes(const Plane& plane) const {
    return patches * patch_bytes(plane) + round_up(stages * stage_bytes(), 1024) + own_bytes();
  }
};

/// Keeps all of a block's weights in `room`, if they fit and each of its tiles takes the same.
bool keep_weights(HaloConfig& config, const Gemm& gemm, int room, int slots) {
  const int64_t panels = ceil_div(gemm.output.columns.value(), config.tile.columns);
  if (config.persistent && (gemm.grouped || slots % panels != 0)) return false;
  if (config.block_steps > most_kept_steps) return false;
  config.taps_per_stage = static_cast<int>(gemm.plane.taps());
  config.stages = static_cast<int>(config.block_steps);
  const int left = room - round_up(config.stages * config.stage_bytes(), 1024);
  const int wanted = config.persistent ? deepest_ring : std::min(config.stages, deepest_ring);
  config.patches = std::min(wanted, left / config.patch_bytes(gemm.plane));
  return config.patches >= std::min(wanted, 2);
}

bool stream_weights(HaloConfig& config, const Gemm& gemm, int room) {
  constexpr int least_stages = 3;
  constexpr int largest_stage = 32 << 10;
  const int patch_bytes = config.patch_bytes(gemm.plane);
  const int fewest = config.persistent || config.block_steps > 1 ? 2 : 1;
  config.streams_weights = true;
  for (const int64_t taps : {gemm.plane.taps(), gemm.plane.x.size, int64_t{1}}) {
    config.taps_per_stage = static_cast<int>(taps);
    config.stages =
        std::min(deepest_ring, (room - fewest * patch_bytes) / round_up(config.stage_bytes(), 1024));
    if (config.stages < least_stages || (taps > 1 && config.stage_bytes() > largest_stage)) continue;
    // A stage that holds a whole step's weights is of no use before that step's patch is there.
    for (config.patches = fewest; taps == gemm.plane.taps() && config.patches + 1 < config.stages;) {
      ++config.patches;
      config.stages = std::min(deepest_ring,
                               (room - config.patches * patch_bytes) / round_up(config.stage_bytes(), 1024));
    }
    if (config.stages >= least_stages) return true;
  }
  return false;
}

bool complete(HaloConfig& config, const Gemm& gemm, const Target& target) {
  if (!config.complete(gemm, ceil_div(gemm.channels.value(), config.tile.depth), target)) return false;
  const int room = target.shared_for_each_of(config.crew.blocks_per_sm) - config.own_bytes();
  return keep_weights(config, gemm, room, target.multiprocessors * config.crew.blocks_per_sm) ||
         stream_weights(config, gemm, room);
}

double estimate(const HaloConfig& config, const Gemm& gemm, const Target& target) {
  const auto channels = static_cast<double>(gemm.channels.value());
  const auto taps = static_cast<double>(gemm.plane.taps());
  const double all_steps = std::ceil(channels / config.tile.depth);
  const double pixels = Patch(config.tile, gemm.plane).pixels();
  const double resident = config.resident(gemm, target);
  const double uses = config.streams_weights ? 1 : config.tiles_on_busiest(gemm, target) / resident;
  const double weights = taps * config.tile.columns * config.row_bytes / uses;
  const double cycles_per_row = 1.7 + (gemm.channels % config.tile.depth != 0 ? 5 / all_steps : 0);
  const double load =
      std::max((pixels * channels * gemm.factor_bytes() / all_steps + weights) / cost::l2_bytes_per_cycle,
               pixels * cycles_per_row);
  const double latency = config.wraps() ? (cost::load_latency + load) / (config.patches - 1) / resident : 0;
  const double step = std::max(cost::overlapped(taps * config.multiply_cycles(gemm), load), latency) +
                      30 * taps / config.taps_per_stage;
  return config.estimate(static_cast<double>(config.block_steps) * step, gemm, target);
}

Kernel make_kernel(const Gemm& gemm, const HaloConfig& config, int multiprocessors) {
  const Tile tile = config.tile;
  const Patch patch(tile, gemm.plane);
  KernelWriter writer(*gemm.problem, "halo_wgmma");
  writer.constant("kPatches", config.patches);
  writer.constant("kStages", config.stages);
  writer.constant("kTapsPerStage", config.taps_per_stage);
  writer.flag("kWraps", config.wraps());
  writer.flag("kStreamsWeights", config.streams_weights);
  write_rectangles(writer, gemm, tile);
  config.write(writer, gemm);

  TensorMapLayout map = picture_map(gemm);
  map.box_width = tile.depth;
  map.box_rows = patch.pitch;
  map.box_lines = patch.lines;
  map.row_hop = patch.planes;
  writer.tensor_map("a_map", std::move(map));
  writer.prepared("b", gemm.right_type(), [=] {
    return pack_for_tensor_cores(gemm, tile, tile.depth, config.lanes, DepthOrder::by_channels);
  });
  return config.finish(std::move(writer), gemm, config.shared_bytes(gemm.plane), multiprocessors);
}

}  // namespace

Offers offer_wgmma_halo(const Problem& problem, const Target& target) {
  return offer_for_patches(
      problem, target.objection_to(KernelFamily::wgmma), [&](const Gemm& gemm) -> Offers {
        if (auto objection = wgmma_objection(gemm, target)) return *objection;

        Offers offers;
        std::map<int, int> widths;  // By the rows of a tile.
        const auto any_depth = [](int /*depth*/) { return true; };
        for_each_crew(gemm, any_depth, [&](const CrewConfig& crew) {
          HaloConfig config = {crew};
          if (!widths.contains(crew.tile.rows))
            widths[crew.tile.rows] = best_width(gemm, crew.tile.rows, crew.tile.rows / slab_rows);
          config.tile.width = widths[crew.tile.rows];
          if (!complete(config, gemm, target)) return;
          const std::string rings = fmt::format(
              "patches {} weights {}", config.patches,
              config.streams_weights ? fmt::format("{}x{}", config.stages, config.taps_per_stage) : "kept");
          offers.add(
              config.str(rings), estimate(config, gemm, target),
              [gemm, config, count = target.multiprocessors] { return make_kernel(gemm, config, count); });
        });
        return offers.list.empty()
                   ? decline("no tile suits groups of {} channels and this epilogue", gemm.channels)
                   : offers;
      });
}

}  // namespace camshaft::cuda
