#include "cuda/tactics/stencil_tiles.h"

#include <map>
#include <ranges>

#include "base/numeric.h"
#include "cuda/tactics/cost.h"

namespace camshaft::cuda {
namespace {

using ops::Stencil;

constexpr int stencil_run = Stencil::run;
/// A multiprocessor issues for this many threads at once, so less work than that takes no less time.
constexpr int issuing_threads = 128;

int runs_read_by(const FilterTile& tile) {
  return tile.runs + ceil_div(static_cast<int>(tile.stage.filter->window[1].size) - 1, stencil_run);
}

/// The last patches may overhang what the filter has to compute.
int rows_read_by(const FilterTile& tile) {
  return round_up(tile.rows, tile.patch_rows) + static_cast<int>(tile.stage.filter->window[0].size) - 1;
}

double cycles_of_patches(const FilterTile& tile, const StencilConfig& config) {
  const Stencil::Filter& filter = *tile.stage.filter;
  const int64_t taps = filter.window[0].size * filter.window[1].size;
  const int64_t trips = filter.window[0].size / tile.lines_at_once;
  const int64_t pixel_loads = trips * (tile.patch_rows + tile.lines_at_once - 1) *
                              ceil_div(filter.window[1].size + stencil_run - 1, stencil_run);
  const int64_t weight_loads = filter.weight_columns() / stencil_run;
  const int64_t finishing = tile.patch_rows * (2 + 8 * std::ssize(filter.totals));
  const int64_t instructions =
      taps * tile.patch_rows * stencil_run + pixel_loads + weight_loads + taps + 8 * trips + finishing + 70;
  const int64_t shared_cycles = 4 * (4 * pixel_loads + weight_loads + finishing / 2);

  // Only a trip that loads this many pixels gets uniform weights, and not all if totals are in memory.
  constexpr int64_t many_pixels = 96;
  const bool is_uniform = pixel_loads / trips * stencil_run >= many_pixels;
  const double bank_waits = !is_uniform ? 1.4 : config.totals_on_chip ? 1 : 1.2;

  const int patches = ceil_div(tile.rows, tile.patch_rows) * tile.runs;
  const int rounds = ceil_div(patches, issuing_threads);
  // A warp that has its scheduler to itself cannot hide its own loads.
  const bool ends_alone = config.blocks == 1 && (rounds - 1) % (config.threads / issuing_threads) == 0;
  constexpr double barrier_cycles = 200;
  return (rounds + (ends_alone ? 0.3 : 0)) * cost::overlapped(bank_waits * static_cast<double>(instructions),
                                                              static_cast<double>(shared_cycles)) +
         barrier_cycles / config.blocks;
}

/// Gives filters with the same taps the patch that suits them best together.
void choose_patches(std::span<FilterTile* const> alike, const StencilConfig& config) {
  // Beyond these, a trip's weights or its pixels would not fit the registers.
  constexpr int64_t most_weights = 28;
  constexpr int64_t most_pixels = 120;
  const ops::Window& window = alike.front()->stage.filter->window;
  int lines_at_once = 1;
  for (int lines = 2; lines * window[1].size <= most_weights; ++lines) {
    if (window[0].size % lines == 0) lines_at_once = lines;
  }
  const int64_t span = round_up(window[1].size + stencil_run - 1, stencil_run);
  const int64_t tallest = std::clamp<int64_t>(most_pixels / span - lines_at_once + 1, 1, 8);

  const auto cycles_with = [&](int patch_rows) {
    double cycles = 0;
    for (FilterTile* tile : alike) {
      tile->lines_at_once = lines_at_once;
      tile->patch_rows = patch_rows;
      cycles += tile->cycles = cycles_of_patches(*tile, config);
    }
    return cycles;
  };
  cycles_with(std::ranges::min(std::views::iota(1, static_cast<int>(tallest) + 1), {}, cycles_with));
}

}  // namespace

std::string StencilConfig::str() const {
  return fmt::format("{}x{} threads {}x{}{}", rows, columns, blocks, threads,
                     totals_on_chip ? "" : " totals in memory");
}

StencilTile::StencilTile(const std::vector<std::vector<Stencil::Stage>>& stages, const StencilConfig& config)
    : total_pitch(config.columns) {
  int most_totals = 0;
  int columns = 0;
  for (const std::vector<Stencil::Stage>& chain : stages) {
    const int head = static_cast<int>(filters.size());
    int totals = 0;
    for (const Stencil::Stage& stage : chain) {
      filters.push_back(
          {.stage = stage,
           .head = head,
           .next_head = head + static_cast<int>(chain.size()),
           .rows = config.rows + static_cast<int>(stage.output[0].reach),
           .runs = ceil_div(config.columns + static_cast<int>(stage.output[1].reach), stencil_run)});
      if (stage.output[1].lead % stencil_run != 0) total_pitch = config.columns + stencil_run;
      totals += static_cast<int>(stage.filter->totals.size());
      columns += static_cast<int>(stage.filter->columns());
    }
    most_totals = std::max(most_totals, totals);
  }

  std::map<std::pair<int64_t, int64_t>, std::vector<FilterTile*>> by_taps;
  for (FilterTile& tile : filters) {
    const ops::Window& window = tile.stage.filter->window;
    std::vector<FilterTile*>& alike = by_taps[{window[0].size, window[1].size}];
    alike.push_back(&tile);
    tile.like = static_cast<int>(alike.front() - filters.data());
  }
  for (const auto& [taps, alike] : by_taps) choose_patches(alike, config);

  int rows = 0;
  for (const FilterTile& tile : filters) {
    rows = std::max(rows, rows_read_by(tile));
    pitch = std::max(pitch, runs_read_by(tile) * stencil_run);
    cycles += tile.cycles;
  }
  buffer_floats = rows * pitch;
  const int total_floats = config.totals_on_chip ? most_totals * config.rows * total_pitch : 0;
  shared_bytes = (2 * (buffer_floats + columns) + total_floats) * static_cast<int>(sizeof(float));
}

}  // namespace camshaft::cuda
