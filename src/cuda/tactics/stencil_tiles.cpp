#include "cuda/tactics/stencil_tiles.h"

#include "base/numeric.h"
#include "cuda/tactics/cost.h"

namespace camshaft::cuda {
namespace {

using ops::Stencil;

constexpr int stencil_run = Stencil::run;
/// A multiprocessor issues for this many threads at once, so less work than that takes no less time.
constexpr int issuing_threads = 128;
/// Shared memory serves this many runs at once, if they lie in different banks.
constexpr int runs_in_banks = 8;

int runs_read_by(const FilterTile& tile) {
  return tile.runs + ceil_div(static_cast<int>(tile.stage.filter->window[1].size) - 1, stencil_run);
}

/// The last patches may overhang what the filter has to compute.
int rows_written_by(const FilterTile& tile) { return round_up(tile.rows, tile.patch_rows); }

int rows_read_by(const FilterTile& tile) {
  return rows_written_by(tile) + static_cast<int>(tile.stage.filter->window[0].size) - 1;
}

double cycles_of_patches(const FilterTile& tile, const StencilConfig& config) {
  const Stencil::Filter& filter = *tile.stage.filter;
  const int64_t trips = filter.window[0].size / tile.lines_at_once;
  const int64_t pixel_loads = trips * (tile.patch_rows + tile.lines_at_once - 1) *
                              ceil_div(filter.window[1].size + stencil_run - 1, stencil_run);
  const int64_t weight_loads = filter.weight_columns() / stencil_run;
  const int64_t finishing = tile.patch_rows * (2 + 8 * std::ssize(filter.totals));
  const int64_t instructions = filter.window[0].size * filter.window[1].size * tile.patch_rows * stencil_run +
                               pixel_loads + weight_loads + 5 * trips + finishing + 55;
  const int64_t shared_cycles = 4 * (4 * pixel_loads + weight_loads + finishing / 2);

  const int patches = ceil_div(tile.rows, tile.patch_rows) * tile.runs;
  const int rounds = ceil_div(patches, issuing_threads);
  // A warp that has its scheduler to itself cannot hide its own loads.
  const bool ends_alone = config.blocks == 1 && (rounds - 1) % (config.threads / issuing_threads) == 0;
  constexpr double barrier_cycles = 200;
  return (rounds + (ends_alone ? 0.3 : 0)) *
             cost::overlapped(static_cast<double>(instructions), static_cast<double>(shared_cycles)) +
         barrier_cycles / config.blocks;
}

FilterTile best_filter_tile(const Stencil::Stage& stage, const StencilConfig& config) {
  const Stencil::Filter& filter = *stage.filter;
  FilterTile tile = {.stage = stage,
                     .rows = config.rows + static_cast<int>(stage.output[0].reach),
                     .runs = ceil_div(config.columns + static_cast<int>(stage.output[1].reach), stencil_run),
                     .lines_at_once = 1};
  for (int lines = 2; lines * filter.window[1].size <= config.most_weights; ++lines) {
    if (filter.window[0].size % lines == 0) tile.lines_at_once = lines;
  }
  // Beyond this many multiplications, a trip would not stay in the instruction cache.
  const int64_t tallest =
      std::clamp<int64_t>(config.most_weights * 8 / (tile.lines_at_once * filter.window[1].size), 1, 8);
  FilterTile best = {.cycles = std::numeric_limits<double>::infinity()};
  for (tile.patch_rows = 1; tile.patch_rows <= tallest; ++tile.patch_rows) {
    tile.cycles = cycles_of_patches(tile, config);
    if (tile.cycles < best.cycles) best = tile;
  }
  return best;
}

/// Where a warp passes from one row of patches to the next, it should carry on through the banks.
void spread_over_banks(FilterTile& tile, int widest) {
  for (int runs = tile.pitch / stencil_run; runs * stencil_run <= widest; ++runs) {
    if ((runs * tile.patch_rows - tile.runs) % runs_in_banks != 0) continue;
    tile.pitch = runs * stencil_run;
    return;
  }
}

}  // namespace

std::string StencilConfig::str() const {
  return fmt::format("{}x{} threads {}x{} weights {}{}", rows, columns, blocks, threads, most_weights,
                     totals_on_chip ? "" : " totals in memory");
}

StencilTile::StencilTile(const std::vector<std::vector<Stencil::Stage>>& stages, const StencilConfig& config)
    : total_pitch(config.columns) {
  const auto buffer_rows = [](const std::vector<FilterTile>& chain, size_t k) {
    return std::max(rows_read_by(chain[k]), k == 0 ? 0 : rows_written_by(chain[k - 1]));
  };
  int most_totals = 0;
  int columns = 0;
  for (const std::vector<Stencil::Stage>& chain : stages) {
    std::vector<FilterTile>& tiles = chains.emplace_back();
    int totals = 0;
    for (const Stencil::Stage& stage : chain) {
      FilterTile& tile = tiles.emplace_back(best_filter_tile(stage, config));
      tile.pitch = runs_read_by(tile) * stencil_run;
      buffer_floats = std::max(buffer_floats, buffer_rows(tiles, tiles.size() - 1) * tile.pitch);
      if (stage.output[1].lead % stencil_run != 0) total_pitch = config.columns + stencil_run;
      totals += static_cast<int>(stage.filter->totals.size());
      columns += static_cast<int>(stage.filter->columns());
      cycles += tile.cycles;
    }
    most_totals = std::max(most_totals, totals);
  }
  for (std::vector<FilterTile>& chain : chains) {
    for (size_t k = 0; k < chain.size(); ++k)
      spread_over_banks(chain[k], buffer_floats / buffer_rows(chain, k));
  }
  const int total_floats = config.totals_on_chip ? most_totals * config.rows * total_pitch : 0;
  shared_bytes = (2 * (buffer_floats + columns) + total_floats) * static_cast<int>(sizeof(float));
}

}  // namespace camshaft::cuda
