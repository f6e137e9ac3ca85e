#include "cuda/tactics/stencil_tiles.h"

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
  return round_up(tile.rows, tile.patch_rows) + tile.tallest - tile.patch_rows +
         static_cast<int>(tile.stage.filter->window[0].size) - 1;
}

double cycles_of_patches(const FilterTile& tile, int pitch, const StencilConfig& config) {
  const Stencil::Filter& filter = *tile.stage.filter;
  const int64_t taps = filter.window[0].size * filter.window[1].size;
  const int64_t trips = filter.window[0].size / tile.lines_at_once;
  const int64_t pixel_loads = trips * (tile.tallest + tile.lines_at_once - 1) *
                              ceil_div(filter.window[1].size + stencil_run - 1, stencil_run);
  const int64_t weight_loads = filter.weight_columns() / stencil_run;
  const int64_t finishing = tile.patch_rows * (2 + 8 * std::ssize(filter.totals));
  const int64_t instructions =
      taps * tile.patch_rows * stencil_run + pixel_loads + weight_loads + taps + 8 * trips + finishing + 70;
  // Eight threads load at once. Where they pass from one row of patches to the next, their banks may clash.
  const bool clashes = tile.runs % 8 != 0 && (tile.patch_rows * pitch / stencil_run - tile.runs) % 8 != 0;
  const int64_t shared_cycles = 4 * ((clashes ? 5 : 4) * pixel_loads + weight_loads + finishing / 2);

  // Only a trip that loads this many pixels gets uniform weights, and only with totals on chip.
  constexpr int64_t many_pixels = 96;
  const bool is_uniform = pixel_loads / trips * stencil_run >= many_pixels;
  const double bank_waits = is_uniform && config.totals_on_chip ? 1 : 1.3;

  const int patches = ceil_div(tile.rows, tile.patch_rows) * tile.runs;
  const int rounds = ceil_div(patches, issuing_threads);
  // The last warp of a scheduler has nothing to hide its loads behind, least of all if it began alone.
  const bool ends_alone = (rounds - 1) % (config.threads / issuing_threads) == 0;
  const double tail = (ends_alone ? 0.5 : 0.25) / config.blocks;
  constexpr double barrier_cycles = 200;
  return (rounds + tail) * cost::overlapped(bank_waits * static_cast<double>(instructions),
                                            static_cast<double>(shared_cycles)) +
         barrier_cycles / config.blocks;
}

/// The first filter with some taps sets the tallest patch. Those after it are `like` it, and may take shorter
/// ones.
void choose_patch(FilterTile& tile, const FilterTile& like, int pitch, const StencilConfig& config) {
  // The registers that a trip's weights may take, its pixels, and those that wait for the optional rows.
  constexpr int most_weights = 28;
  constexpr int most_pixels = 120;
  constexpr int most_waiting = 48;
  constexpr int most_rows = 8;
  const auto lines = static_cast<int>(tile.stage.filter->window[0].size);
  const auto taps = static_cast<int>(tile.stage.filter->window[1].size);
  tile.lines_at_once = 1;
  for (int count = 2; count * taps <= most_weights; ++count) {
    if (lines % count == 0) tile.lines_at_once = count;
  }
  const auto rows_within = [&](int registers) {
    return std::max(registers / round_up(taps + stencil_run - 1, stencil_run) - tile.lines_at_once + 1, 0);
  };
  const bool is_first = &tile == &like;
  const int most = is_first ? std::clamp(rows_within(most_pixels), 1, most_rows) : like.tallest;
  const int least = is_first ? 1 : std::max(most - rows_within(most_waiting), 1);
  const auto cycles_with = [&](int patch_rows) {
    tile.patch_rows = patch_rows;
    tile.tallest = is_first ? patch_rows : most;
    return cycles_of_patches(tile, pitch, config);
  };
  tile.cycles = cycles_with(std::ranges::min(std::views::iota(least, most + 1), {}, cycles_with));
}

bool have_same_taps(const FilterTile& a, const FilterTile& b) {
  const ops::Window& first = a.stage.filter->window;
  const ops::Window& second = b.stage.filter->window;
  return first[0].size == second[0].size && first[1].size == second[1].size;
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

  for (const FilterTile& tile : filters) pitch = std::max(pitch, runs_read_by(tile) * stencil_run);
  int rows = 0;
  for (FilterTile& tile : filters) {
    while (!have_same_taps(filters[tile.like], tile)) ++tile.like;
    FilterTile& like = filters[tile.like];
    choose_patch(tile, like, pitch, config);
    tile.shortest = tile.patch_rows;
    like.shortest = std::min(like.shortest, tile.patch_rows);
    rows = std::max(rows, rows_read_by(tile));
    cycles += tile.cycles;
  }
  buffer_floats = rows * pitch;
  const int total_floats = config.totals_on_chip ? most_totals * config.rows * total_pitch : 0;
  shared_bytes = (2 * (buffer_floats + columns) + total_floats) * static_cast<int>(sizeof(float));
}

}  // namespace camshaft::cuda
