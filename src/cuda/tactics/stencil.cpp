// Chains of depthwise filters: see kernels/stencil.cuh.
#include <ranges>

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/stencil_tiles.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

using ops::Stencil;

constexpr int64_t longest_stencil_side = 160;
static_assert(longest_stencil_side + Stencil::most_reach <= 256, "a patch's top is stored in a byte");

Dim stencil_tiles_of(const Problem& problem, const StencilConfig& config) {
  const Shape& shape = problem.output.shape();
  const Dim layers = problem.op.as<Stencil>()->planes.empty() ? shape[0] * shape[1] : shape[0];
  return layers * ceil_div(shape[2], config.rows) * ceil_div(shape[3], config.columns);
}

class StencilWriter {
 public:
  StencilWriter(const Problem& problem, const StencilConfig& config)
      : problem_(problem),
        stencil_(*problem.op.as<Stencil>()),
        config_(config),
        tile_(stencil_.stages(), config),
        writer_(problem, "stencil") {}

  Kernel finish(const Target& target) && {
    const Dim tiles = stencil_tiles_of(problem_, config_);
    const Dim blocks = min(tiles, Dim(int64_t{target.multiprocessors} * config_.blocks));
    writer_.type("Index", fits_int(tiles) ? "int" : "i64");
    writer_.wide_size("tiles", tiles);
    writer_.constant("kTileRows", config_.rows);
    writer_.constant("kTileColumns", config_.columns);
    writer_.constant("kBlocksPerMultiprocessor", config_.blocks);
    writer_.constant("kSpareThreads", config_.spare_threads());
    writer_.constant("kPitch", tile_.pitch);
    writer_.constant("kBufferFloats", tile_.buffer_floats);
    write_operands();
    write_parking(blocks);
    write_filters();
    write_planes();
    return std::move(writer_).finish(blocks, config_.threads, tile_.shared_bytes);
  }

 private:
  void write_operands() {
    const Operand& input = problem_.inputs[0];
    writer_.input("input", 0);
    writer_.constant("kChannels", input.shape()[1].value());
    writer_.size("in_height", input.shape()[2]);
    writer_.size("in_width", input.shape()[3]);
    for (int axis = 0; const char* name : {"image_stride", "channel_stride", "y_stride", "x_stride"})
      writer_.stride(name, input.strides[axis++]);
    writer_.input("table", 1);
    writer_.constant("kColumns", stencil_.columns());

    const Operand& output = problem_.output;
    writer_.use_output();
    writer_.size("out_height", output.shape()[2]);
    writer_.size("out_width", output.shape()[3]);
    for (int axis = 0; axis < output.rank(); ++axis)
      writer_.wide_size(fmt::format("out_stride{}", axis), output.strides[axis]);
    writer_.flag("kStoresRuns", output.has_aligned_runs(3));
    writer_.size("tiles_y", ceil_div(output.shape()[2], config_.rows));
    writer_.size("tiles_x", ceil_div(output.shape()[3], config_.columns));
  }

  [[nodiscard]] int first_total_of_chain(const FilterTile& tile) const {
    return tile_.filters[tile.head].stage.first_total;
  }

  /// Each block parks finished totals in working memory, where they seldom leave the cache.
  void write_parking(const Dim& blocks) {
    const int parked =
        config_.totals_on_chip() ? first_total_of_chain(tile_.filters.back()) : stencil_.totals();
    writer_.constant("kTotals", stencil_.totals());
    writer_.constant("kTotalPitch", tile_.total_pitch);
    writer_.constant("kParkedTotals", parked);
    writer_.flag("kTotalsOnChip", config_.totals_on_chip());
    writer_.flag("kCacheAdds", config_.totals == StencilTotals::added_by_cache);
    writer_.scratch("parked", "f32",
                    blocks * parked * config_.rows * tile_.total_pitch * int64_t{sizeof(float)});
  }

  /// A function of `terms`, which stand for the expression's results.
  std::string function_of(std::string_view name, const Expr& expr) {
    const Computation computation = Emitter(writer_, {}).compute(expr, "terms[{}]");
    return fmt::format(
        "template <class T>\nstatic __forceinline__ f32 {}(const T& terms) {{\n{}return {};\n}}\n", name,
        computation.statements, computation.value);
  }

  void write_filters() {
    writer_.append("template <int>\nstruct Filter;\ntemplate <int>\nstruct Total;\n");
    for (int number = 0; const FilterTile& tile : tile_.filters) {
      write_filter(tile, number++);
      write_totals(tile.stage, first_total_of_chain(tile));
    }
    writer_.constant("kFilters", std::ssize(tile_.filters));
    const bool stays_on_chip = config_.totals_on_chip() && !stencil_.planes.empty();
    writer_.prepared("patches", DType::u16, [places = tile_.patches(stays_on_chip)] {
      Tensor table(DType::u16, {std::ssize(places)});
      std::ranges::copy(places, table.values<uint16_t>().begin());
      return table;
    });
  }

  void write_filter(const FilterTile& tile, int number) {
    const auto& [filter, input, output, column, first_total] = tile.stage;
    const bool fetches_runs = problem_.inputs[0].has_aligned_runs(3) && input[1].lead % Stencil::run == 0;
    std::string members;
    const auto member = [&](std::string_view name, int64_t value) {
      members += fmt::format("static constexpr int k{} = {};\n", name, value);
    };
    for (int axis = 0; const char letter : {'Y', 'X'}) {
      member(fmt::format("Taps{}", letter), filter->window[axis].size);
      member(fmt::format("Pad{}", letter), filter->window[axis].pad_before.value());
      member(fmt::format("Lead{}", letter), output.at(axis).lead);
      member(fmt::format("Growth{}", letter), output.at(axis++).growth);
    }
    member("Rows", tile.rows);
    member("Runs", tile.runs);
    member("FirstPatch", patches_);
    patches_ += tile.patches();
    member("EndPatch", patches_);
    member("PatchRows", tile.patch_rows);
    member("Shortest", tile.shortest);
    member("Tallest", tile.tallest);
    member("LinesAtOnce", tile.lines_at_once);
    member("Like", tile.like);
    member("Weights", column);
    member("Parameters", column + filter->weight_columns());
    member("FirstTotal", first_total);
    member("EndTotal", first_total + std::ssize(filter->totals));
    member("NextChain", tile.next_head);
    writer_.append(
        fmt::format("template <>\nstruct Filter<{}> {{\n{}static constexpr bool kBeginsChain = {}, "
                    "kEndsChain = {}, kFetchesRuns = "
                    "{};\n{}}};\n",
                    number, members, number == tile.head, number + 1 == tile.next_head, fetches_runs,
                    function_of("step", filter->step)));
  }

  void write_totals(const Stencil::Stage& stage, int first_of_chain) {
    for (int number = stage.first_total; const Statistic& total : stage.filter->totals) {
      writer_.append(
          fmt::format("template <>\nstruct Total<{}> {{\nstatic constexpr int kSlot = {}, kShift = {};\n"
                      "static __forceinline__ f32 identity() {{ return {}; }}\n"
                      "static __forceinline__ f32 join(f32 a, f32 b) {{ return fn::{}(a, b); }}\n{}}};\n",
                      number, number - first_of_chain, stage.output[1].lead % Stencil::run,
                      print_literal(identity_of(total.reduction, DType::f32)),
                      name_of(combiner_of(total.reduction)), function_of("element", total.element)));
      ++number;
    }
  }

  void write_planes() {
    std::string functions;
    std::string stores;
    for (size_t k = 0; k < stencil_.planes.size(); ++k) {
      functions += function_of(fmt::format("plane{}", k), stencil_.planes[k]);
      stores += fmt::format("to[{0} * stride] = plane{0}(totals);\n", k);
    }
    writer_.constant("kPlanes", std::ssize(stencil_.planes));
    writer_.append(fmt::format(
        "struct Planes {{\n{}static __forceinline__ void store(const f32* totals, f32* to, i64 stride) "
        "{{\n{}}}\n}};\n",
        functions, stores));
  }

  const Problem& problem_;
  const Stencil& stencil_;
  StencilConfig config_;
  StencilTile tile_;
  KernelWriter writer_;
  int patches_ = 0;  // Of the filters written so far.
};

/// The tiles that fall to each multiprocessor, if the last row of them and the last wave cost only their
/// share.
double even_stencil_tiles(const Problem& problem, const StencilConfig& config, const Target& target) {
  const int64_t tiles = std::max<int64_t>(problem.at_usual(stencil_tiles_of(problem, config)), 1);
  const int64_t rows = std::max<int64_t>(problem.at_usual(problem.output.shape()[2]), 1);
  return static_cast<double>(tiles * rows) / static_cast<double>(round_up(rows, config.rows)) /
         target.multiprocessors;
}

double most_stencil_tiles(const Problem& problem, const StencilConfig& config, const Target& target) {
  return cost::blocks_on_busiest(std::max<int64_t>(problem.at_usual(stencil_tiles_of(problem, config)), 1),
                                 target);
}

double stencil_cycles(const Problem& problem, const StencilConfig& config, const StencilTile& tile,
                      const Target& target) {
  const Stencil& stencil = *problem.op.as<Stencil>();
  const auto channels =
      static_cast<double>(stencil.planes.empty() ? 1 : problem.inputs[0].shape()[1].value());
  const auto chains = static_cast<double>(stencil.chains.size());
  const double pixels = config.rows * config.columns;
  const bool reads_totals = config.totals == StencilTotals::in_memory;
  const double moves = (config.totals_on_chip() ? 0 : 1) + (reads_totals ? 1 : 0);
  const double total_bytes = 4 * moves * pixels * stencil.totals();
  const double traffic = (4 * chains * tile.buffer_floats + total_bytes) / cost::l2_bytes_per_cycle;
  // Only another block can hide the wait for a chain's first channel.
  const double waits = chains * (cost::load_latency + 4 * tile.buffer_floats / cost::memory_bytes_per_cycle);
  const double waits_for_totals = reads_totals ? 1.2 : 1;
  const double one =
      channels * cost::overlapped(waits_for_totals * tile.cycles, traffic) + waits / config.blocks;
  // Large frames are judged by the row, so that the tuner's sample of their rows gets the same offers.
  const Shape& shape = problem.output.shape();
  const int64_t rows = problem.at_usual(shape[2]);
  constexpr int64_t many_pixels = 1 << 14;  // For each multiprocessor.
  const bool is_large = rows >= 2 * longest_stencil_side &&
                        rows * problem.at_usual(shape[3]) >= many_pixels * target.multiprocessors;
  return one * (is_large ? even_stencil_tiles : most_stencil_tiles)(problem, config, target);
}

/// The most promising few sizes of tile for the rest of `config`, with their cycles.
std::vector<std::pair<double, StencilConfig>> best_stencil_tiles(const Problem& problem, StencilConfig config,
                                                                 const Target& target) {
  constexpr size_t few = 3;
  const auto stages = problem.op.as<Stencil>()->stages();
  const auto side = [&](int axis) {
    const Dim& extent = problem.output.shape()[axis];
    return std::clamp<int64_t>(round_up(problem.at_usual(extent), 8), extent.is_constant() ? 8 : 32,
                               longest_stencil_side);
  };
  std::vector<std::pair<double, StencilConfig>> best;
  for (config.rows = 8; config.rows <= side(2); config.rows += 2) {
    for (config.columns = 8; config.columns <= side(3); config.columns += 4) {
      const StencilTile tile(stages, config);
      if (tile.shared_bytes > target.shared_for_each_of(config.blocks)) break;
      best.emplace_back(stencil_cycles(problem, config, tile, target), config);
    }
  }
  std::ranges::stable_sort(best, {}, [](const auto& entry) { return entry.first; });
  best.resize(std::min(best.size(), few));
  return best;
}

/// All that the offers differ in but their tiles.
std::vector<StencilConfig> stencil_settings(const Stencil& stencil, const Target& target) {
  std::vector<StencilConfig> settings;
  for (const StencilTotals totals : {StencilTotals::on_chip, StencilTotals::in_memory}) {
    for (const auto& [threads, blocks] : {std::pair(512, 1), {384, 1}, {256, 2}})
      settings.push_back({0, 0, threads, blocks, totals});
    if (stencil.planes.empty()) return settings;
  }
  const auto only_sums = [](const Stencil::Filter& filter) {
    return std::ranges::all_of(filter.totals,
                               [](const Statistic& total) { return total.reduction == Reduction::sum; });
  };
  if (target.sm >= 90 && std::ranges::all_of(std::views::join(stencil.chains), only_sums))
    settings.push_back({0, 0, 768, 1, StencilTotals::added_by_cache});
  return settings;
}

}  // namespace

Offers offer_stencil(const Problem& problem, const Target& target) {
  const auto* stencil = problem.op.as<Stencil>();
  if (stencil == nullptr) return {};
  Offers offers;
  for (const StencilConfig& setting : stencil_settings(*stencil, target)) {
    for (const auto& [cycles, config] : best_stencil_tiles(problem, setting, target)) {
      offers.add(config.str(), cost::microseconds(cycles), [&problem, target, config = config] {
        return StencilWriter(problem, config).finish(target);
      });
      offers.list.back().busy =
          even_stencil_tiles(problem, config, target) / most_stencil_tiles(problem, config, target);
    }
  }
  return offers;
}

}  // namespace camshaft::cuda
