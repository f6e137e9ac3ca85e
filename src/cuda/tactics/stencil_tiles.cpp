#include "cuda/tactics/stencil_tiles.h"

#include <array>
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

/// The last patches may overhang what the filter has to compute, and a short one loads a row ahead in vain.
int rows_read_by(const FilterTile& tile) {
  return round_up(tile.rows, tile.patch_rows) + (tile.patch_rows < tile.tallest ? 1 : 0) +
         static_cast<int>(tile.stage.filter->window[0].size) - 1;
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

  const int rounds = ceil_div(tile.patches(), issuing_threads);
  // The last warp of a scheduler has nothing to hide its loads behind, least of all if it began alone.
  const bool ends_alone = (rounds - 1) % (config.threads / issuing_threads) == 0;
  const double tail = (ends_alone ? 0.5 : 0.25) / config.blocks;
  constexpr double barrier_cycles = 200;
  return (rounds + tail) *
             cost::overlapped(static_cast<double>(instructions), static_cast<double>(shared_cycles)) +
         barrier_cycles / config.blocks;
}

/// A trip's weights must fit the uniform registers.
int lines_at_once_for(const ops::Window& window) {
  constexpr int most_weights = 28;
  int count = 1;
  for (int more = 2; more * window[1].size <= most_weights; ++more) {
    if (window[0].size % more == 0) count = more;
  }
  return count;
}

/// The first filter with some taps sets the tallest patch. Those after it are `like` it, and may take shorter
/// ones.
void choose_patch(FilterTile& tile, const FilterTile& like, const StencilConfig& config) {
  constexpr int most_rows = 8;
  constexpr int most_optional_rows = 3;  // Each is a branch for every row of pixels.
  // For the sums and two rows of pixels.
  const int most_registers = config.spare_threads() > 0 ? 72 : 56;
  const ops::Window& window = tile.stage.filter->window;
  const int pixels = 2 * round_up(static_cast<int>(window[1].size) + stencil_run - 1, stencil_run);
  const bool is_first = &tile == &like;
  const int most =
      is_first ? std::clamp((most_registers - pixels) / stencil_run, 1, most_rows) : like.tallest;
  const int least = is_first ? 1 : std::max(most - most_optional_rows, 1);
  tile.lines_at_once = lines_at_once_for(window);
  const auto cycles_with = [&](int patch_rows) {
    tile.patch_rows = patch_rows;
    return cycles_of_patches(tile, config);
  };
  tile.cycles = cycles_with(std::ranges::min(std::views::iota(least, most + 1), {}, cycles_with));
  tile.tallest = is_first ? tile.patch_rows : most;
}

bool have_same_taps(const FilterTile& a, const FilterTile& b) {
  const ops::Window& first = a.stage.filter->window;
  const ops::Window& second = b.stage.filter->window;
  return first[0].size == second[0].size && first[1].size == second[1].size;
}

}  // namespace

std::string StencilConfig::str() const {
  constexpr std::array places = {"", " totals in memory", " totals added by L2"};
  return fmt::format("{}x{} threads {}x{}{}", rows, columns, blocks, threads,
                     places.at(static_cast<size_t>(totals)));
}

int FilterTile::patches() const { return ceil_div(rows, patch_rows) * runs; }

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
    choose_patch(tile, like, config);
    tile.shortest = tile.patch_rows;
    like.shortest = std::min(like.shortest, tile.patch_rows);
    rows = std::max(rows, rows_read_by(tile));
    cycles += tile.cycles;
  }
  buffer_floats = rows * pitch;
  const int total_floats = config.totals_on_chip() ? most_totals * config.rows * total_pitch : 0;
  shared_bytes = (2 * (buffer_floats + columns) + total_floats) * static_cast<int>(sizeof(float));
}

std::vector<uint16_t> StencilTile::patches(bool by_bank) const {
  constexpr int banks = 8;  // Each as wide as a run.
  std::vector<uint16_t> all;
  for (const FilterTile& tile : filters) {
    std::array<int, banks> taken = {};
    std::map<int, uint16_t> by_turn;
    for (int top = 0; top < tile.rows; top += tile.patch_rows) {
      for (int run = 0; run < tile.runs; ++run) {
        const int bank = by_bank ? (top * pitch / stencil_run + run) % banks : 0;
        by_turn[taken.at(bank)++ * banks + bank] = static_cast<uint16_t>(256 * top + run);
      }
    }
    for (const auto& [turn, patch] : by_turn) all.push_back(patch);
  }
  return all;
}

}  // namespace camshaft::cuda
