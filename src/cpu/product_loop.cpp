#include "cpu/product_loop.h"

#include <algorithm>

#include "base/numeric.h"
#include "cpu/task_pool.h"

namespace camshaft::cpu {
namespace {

using simd::Word;

/// A task's sums, its rows and its weights for one block of depth fit the second-level cache together.
constexpr int64_t most_task_rows = 200;
constexpr int64_t most_task_columns = 256;
constexpr int64_t most_block_depth = 512;
/// Weights this small stay in the cache between tasks, so tasks can be short.
constexpr bool stays_cached(int64_t depth, int64_t columns) { return depth * columns <= 64 << 10; }
constexpr int64_t short_task_rows = 48;
/// Of larger weights, this many columns meet a few rows in turn, which are then fetched only once.
constexpr int64_t batch_columns = 64;
constexpr int64_t run_length = simd::TileKernel::run_length;

/// Each part is cut into stripes of rows and bands of panels, and each of those pieces is one task.
struct Division {
  int64_t tiles;
  int64_t panels;
  int64_t stripes;
  int64_t bands;
};

Division divide(const ProductGeometry& geometry, const Panels& panels, int64_t depth, int threads) {
  Division division = {ceil_div(geometry.rows, panels.tile_rows()),
                       ceil_div(geometry.columns, panels.width())};
  const int64_t task_rows = stays_cached(depth, geometry.columns) ? short_task_rows : most_task_rows;
  division.stripes = ceil_div(division.tiles, task_rows / panels.tile_rows());
  division.bands = ceil_div(division.panels, most_task_columns / panels.width());

  // Each thread needs several tasks, so that a faster one can take some over, and a few tasks must share out
  // evenly. Cutting the larger factor spares the threads reading all of it.
  const auto is_uneven = [&] {
    const int64_t tasks = std::ssize(geometry.parts) * division.stripes * division.bands;
    return threads > 1 && tasks < int64_t{tasks % threads == 0 ? 4 : 16} * threads;
  };
  while (is_uneven()) {
    const bool more_stripes = division.stripes < division.tiles;
    const bool more_bands = division.bands < division.panels;
    if (!more_stripes && !more_bands) break;
    const bool wide = geometry.columns / division.bands > geometry.rows / division.stripes;
    const bool even_bands = division.panels % (division.bands + 1) == 0;
    ++(more_bands && (!more_stripes || (wide && even_bands)) ? division.bands : division.stripes);
  }
  return division;
}

Move patch_move(DType input, const simd::Multiplier& multiplier) {
  return adds_128(input, multiplier) ? simd::integers().add_128 : move_routine(multiplier.factor, input);
}

class ProductLaunch {
 public:
  ProductLaunch(const ProductOperands& operands, ProductGeometry geometry, const Panels& panels,
                const Sizes& sizes, int threads)
      : geometry_(std::move(geometry)),
        panels_(panels),
        group_(panels.multiplier().group()),
        factors_(std::ssize(geometry_.patches.taps()) * geometry_.channels),
        depth_(panels.multiplier().words_for(factors_)),
        blocks_(std::max<int64_t>(ceil_div(depth_, most_block_depth), 1)),
        threads_(threads_worth_waking(
            threads, panels.cycles(geometry_.columns) *
                         static_cast<double>(std::ssize(geometry_.parts) * geometry_.rows * (depth_ + 16)))),
        division_(divide(geometry_, panels, depth_, threads_)),
        batch_panels_(panels_in_batch()),
        input_width_(static_cast<int64_t>(size_of(operands.input.layout().dtype()))),
        move_(patch_move(operands.input.layout().dtype(), panels.multiplier())),
        input_(operands.input.prepare<std::byte>(sizes, shared_)),
        weights_(operands.weights.prepare<Word>(sizes, shared_)),
        bias_(operands.bias.prepare<Word>(sizes, shared_)),
        epilogue_(operands.epilogue, sizes, batch_panels_ * panels.width(), own_) {
    for (const Patches::Tap& tap : geometry_.patches.taps()) {
      for (int64_t c = 0; c < geometry_.channels; ++c)
        offsets_.push_back(tap.offset + c * geometry_.channel_step);
    }
    for (int64_t k = 0; k < depth_of(blocks_ - 1).size(); ++k) copy_offsets_.push_back(k);  // The longest.
    has_runs_ = !copies_all() && offsets_come_in_runs();

    task_rows_ = ceil_div(division_.tiles, division_.stripes) * panels.tile_rows();
    // Starting a batch of one tile would show where integers are multiplied, or a batch has few rows.
    const int64_t batch_sums =
        Tiling::most_elements * (copies_all() || !stays_cached(depth_, geometry_.columns) ? 3 : 1);
    batch_rows_ = std::max<int64_t>(batch_sums / (batch_panels_ * panels.width()) / panels.tile_rows(), 1) *
                  panels.tile_rows();
    const int64_t task_columns = ceil_div(division_.panels, division_.bands) * panels.width();
    shares_ = shared_.reserve<TaskTaker::Share>(threads_);
    rows_ = own_.reserve<const void*>(task_rows_);
    copied_ = own_.reserve<bool>(task_rows_);
    copies_ = own_.reserve<Word>(
        copies_all() || geometry_.patches.touches_padding() ? task_rows_ * copy_step() : 0);
    partial_sums_ = own_.reserve<Word>(blocks_ > 1 ? task_rows_ * task_columns : 0);
    final_sums_ = own_.reserve<Word>(batch_rows_ * round_up(batch_panels_ * panels.width(), most_lanes));
  }

  [[nodiscard]] size_t scratch_bytes() const { return shared_.bytes() + threads_ * own_.bytes(); }

  void operator()(const Call& call) const {
    const std::byte* const input = input_(call);
    const Word* const weights = weights_(call);
    const Word* const bias = bias_(call);
    const int64_t tasks_in_part = division_.stripes * division_.bands;
    const int64_t tasks = std::ssize(geometry_.parts) * tasks_in_part;
    pool_tasks(std::span(shares_.in(call.scratch), threads_), tasks, [&](TaskTaker taker, int thread) {
      std::byte* const scratch = call.scratch + shared_.bytes() + thread * own_.bytes();
      Epilogue::Cursor epilogue(epilogue_, call, scratch);
      panels_.multiplier().enter();
      int64_t ready = -1;  // The stripe, counting through all the parts, whose rows the scratch memory holds.
      while (const std::optional<int64_t> taken = taker.take()) {
        const int64_t number = *taken;
        const ProductPart& part = geometry_.parts[number / tasks_in_part];
        const int64_t padded_columns = division_.panels * panels_.width();
        const int64_t stripe = number % tasks_in_part / division_.bands;
        Task task = {.rows = rows_of(part, stripe),
                     .panels = Range{0, division_.panels}.share(number % division_.bands, division_.bands),
                     .first_column = part.first_column,
                     .input = input + part.input_offset * input_width_,
                     .weights = weights + part.matrix * padded_columns * depth_,
                     .bias = bias + part.bias * padded_columns,
                     .scratch = scratch};
        if (looks_ahead() && stripe + 1 < division_.stripes)
          foresee(rows_of(part, stripe + 1), task, epilogue);
        run_task(task, std::exchange(ready, number / division_.bands) == number / division_.bands, epilogue);
      }
      panels_.multiplier().leave();
    });
  }

 private:
  struct Task {
    Range rows;
    Range panels;
    int64_t first_column;
    const std::byte* input;
    const Word* weights;
    const Word* bias;
    std::byte* scratch;
    Lookahead lookahead;
  };

  /// Copying gathers bytes into whole words, whatever the strides and the number of channels, and converts
  /// them. What it leaves in a last word's spare places meets weights of zero.
  [[nodiscard]] bool copies_all() const { return group_ > 1; }
  [[nodiscard]] Range depth_of(int64_t block) const {
    const int64_t multiple =
        !copies_all() && depth_ % run_length == 0 ? run_length : panels_.multiplier().depth_multiple;
    const Range steps = Range{0, depth_ / multiple}.share(block, blocks_);
    return {steps.begin * multiple, steps.end * multiple};
  }

  [[nodiscard]] int64_t panels_in_batch() const {
    const int64_t task_panels = ceil_div(division_.panels, division_.bands);
    if (stays_cached(depth_, geometry_.columns)) return task_panels;
    return copies_all() ? 1 : std::min(task_panels, ceil_div(batch_columns, panels_.width()));
  }

  [[nodiscard]] bool offsets_come_in_runs() const {
    for (int64_t block = 0; block < blocks_; ++block) {
      const Range depth = depth_of(block);
      for (int64_t k = depth.begin; k < depth.end; ++k) {
        if ((k - depth.begin) % run_length != 0 && offsets_[k] != offsets_[k - 1] + 1) return false;
      }
    }
    return true;
  }

  /// Weights that stay in the cache leave the inner loop free to prefetch activations.
  [[nodiscard]] bool looks_ahead() const {
    return depth_ > 0 && stays_cached(depth_, geometry_.columns) && geometry_.parts.size() == 1;
  }
  [[nodiscard]] Range rows_of(const ProductPart& part, int64_t stripe) const {
    const Range tiles = Range{0, division_.tiles}.share(stripe, division_.stripes);
    return {part.first_row + tiles.begin * panels_.tile_rows(),
            part.first_row + std::min(tiles.end * panels_.tile_rows(), geometry_.rows)};
  }

  [[nodiscard]] int64_t copy_step() const {
    return round_up(std::ssize(copy_offsets_), most_lanes) | most_lanes;
  }

  void foresee(Range rows, Task& task, Epilogue::Cursor& epilogue) const {
    if (task.panels.begin != 0) return;
    epilogue.foresee(rows, task.lookahead);
    // Earlier rows have already read what all but the last tap will.
    const Patches& patches = geometry_.patches;
    if (geometry_.channel_step != 1 || !Lookahead::suits(patches.row_step(), geometry_.channels)) return;
    patches.for_each_line({rows.begin, rows.begin + 1}, [&](const Patches::Line& line) {
      task.lookahead.add(task.input + (line.origin + patches.taps().back().offset) * input_width_,
                         rows.size() * patches.row_step() * input_width_);
    });
  }

  void run_task(Task& task, bool has_same_rows, Epilogue::Cursor& epilogue) const {
    if (!has_same_rows) find_rows(task);
    for (int64_t block = 0; block < blocks_; ++block) {
      const Range depth = depth_of(block);
      if (!has_same_rows || blocks_ > 1) copy_rows(task, depth);
      for (int64_t panel = task.panels.begin; panel < task.panels.end; panel += batch_panels_)
        multiply_panels(task, {panel, std::min(panel + batch_panels_, task.panels.end)}, depth, epilogue);
    }
  }

  /// Rows are read where they lie, except in tiles that reach into the padding.
  void find_rows(const Task& task) const {
    const void** const rows = rows_.in(task.scratch);
    bool* const copied = copied_.in(task.scratch);
    const int64_t height = panels_.tile_rows();
    const int64_t tiles = ceil_div(task.rows.size(), height);
    std::fill_n(copied, tiles, copies_all());
    geometry_.patches.for_each_line(copies_all() ? Range{} : task.rows, [&](const Patches::Line& line) {
      const int64_t first = line.rows.begin - task.rows.begin;
      if (line.whole) {
        const int64_t row_step = geometry_.patches.row_step();
        for (int64_t i = 0; i < line.rows.size(); ++i)
          rows[first + i] = task.input + (line.origin + i * row_step) * input_width_;
      } else {
        std::fill(copied + first / height, copied + ceil_div(first + line.rows.size(), height), true);
      }
    });
    const Word* const copies = copies_.in(task.scratch);
    const int64_t step = copy_step();
    for (int64_t tile = 0; tile < tiles; ++tile) {
      for (int64_t row = tile * height; copied[tile] && row < (tile + 1) * height; ++row)
        rows[row] = copies + row * step;
    }
    // The last tile's spare rows repeat its last real one, because stray floats can be slow to multiply.
    if (!copies_all()) std::fill(rows + task.rows.size(), rows + tiles * height, rows[task.rows.size() - 1]);
  }

  void copy_rows(const Task& task, Range depth) const {
    const Range factors = {depth.begin * group_, std::min(depth.end * group_, factors_)};
    const int64_t height = panels_.tile_rows();
    const bool* const first = copied_.in(task.scratch);
    const bool* const last = first + ceil_div(task.rows.size(), height);
    for (const bool* begin = std::find(first, last, true); begin != last;) {
      const bool* const end = std::find(begin, last, false);
      const Range rows = {task.rows.begin + (begin - first) * height,
                          std::min(task.rows.begin + (end - first) * height, task.rows.end)};
      geometry_.patches.for_each_line(rows,
                                      [&](const Patches::Line& line) { copy_line(task, line, factors); });
      begin = std::find(end, last, true);
    }
  }

  void copy_line(const Task& task, const Patches::Line& line, Range factors) const {
    static constexpr Word zero = 0;
    const Patches& patches = geometry_.patches;
    const int64_t channels = geometry_.channels;
    const Steps steps = {patches.row_step(), geometry_.channel_step};
    const auto is_inside = [&](int64_t tap) {
      return line.whole || patches.lands_inside(line, patches.taps()[tap]);
    };
    const auto width = static_cast<int64_t>(size_of(panels_.multiplier().factor));
    auto* to = reinterpret_cast<std::byte*>(copies_.in(task.scratch) +
                                            (line.rows.begin - task.rows.begin) * copy_step());
    for (int64_t tap = factors.begin / std::max<int64_t>(channels, 1), k = factors.begin; k < factors.end;) {
      const bool inside = is_inside(tap);
      // Taps that follow one another in memory go together.
      int64_t end = ++tap * channels;
      while (end < factors.end && offsets_[end] == offsets_[end - 1] + steps.column &&
             is_inside(tap) == inside)
        end = ++tap * channels;
      const TileSize size = {line.rows.size(), std::min(end, factors.end) - k};
      const void* const from =
          inside ? task.input + (line.origin + offsets_[k]) * input_width_ : static_cast<const void*>(&zero);
      move_(to, {copy_step() * group_, 1}, from, inside ? steps : Steps{0, 0}, size);
      to += size.columns * width;
      k += size.columns;
    }
  }

  /// Multiplies a few rows at a time by each of `panels`, and after the last block of depth finishes them.
  void multiply_panels(Task& task, Range panels, Range depth, Epilogue::Cursor& epilogue) const {
    const int64_t width = panels_.width();
    const Range columns = {panels.begin * width, std::min(panels.end * width, geometry_.columns)};
    const int64_t sum_step = round_up(columns.size(), most_lanes);
    Word* const sums = depth.end == depth_ ? final_sums_.in(task.scratch) : nullptr;
    const Range output_columns = {task.first_column + columns.begin, task.first_column + columns.end};
    const bool prefetches = sums != nullptr && !stays_cached(depth_, geometry_.columns);
    for (int64_t row = 0; row < task.rows.size(); row += batch_rows_) {
      const Range rows = {row, std::min(row + batch_rows_, task.rows.size())};
      const Range output_rows = {task.rows.begin + rows.begin, task.rows.begin + rows.end};
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        if (prefetches)
          epilogue.prefetch(output_rows.share(panel - panels.begin, panels.size()), output_columns);
        multiply_tiles(task, rows, panel, depth,
                       sums != nullptr ? sums + (panel - panels.begin) * width : nullptr, sum_step);
      }
      if (sums != nullptr) epilogue.finish(sums, sum_step, output_rows, output_columns);
    }
  }

  [[nodiscard]] const Word* weights_at(const Task& task, int64_t panel, int64_t k) const {
    return task.weights + (panel * depth_ + k) * panels_.width();
  }

  /// The weights that take this panel's place in the next batch, block or task.
  [[nodiscard]] const Word* weights_after(const Task& task, int64_t panel, Range depth) const {
    if (panel + batch_panels_ < task.panels.end) return weights_at(task, panel + batch_panels_, depth.begin);
    const int64_t place = (panel - task.panels.begin) % batch_panels_;
    if (depth.end < depth_) return weights_at(task, task.panels.begin + place, depth.end);
    return weights_at(task, (task.panels.end + place) % division_.panels, 0);
  }

  /// `rows` count from the task's first. Without `sums`, the results join the task's partial sums.
  void multiply_tiles(Task& task, Range rows, int64_t panel, Range depth, Word* sums,
                      int64_t sum_step) const {
    const int64_t width = panels_.width();
    const int64_t height = panels_.tile_rows();
    const int64_t columns = std::min(width, geometry_.columns - panel * width);
    const Word* const next_weights = weights_after(task, panel, depth);
    Word* const partial = partial_sums_.in(task.scratch) +
                          (blocks_ > 1 ? ((panel - task.panels.begin) * task_rows_ + rows.begin) * width : 0);
    const Word* const start = depth.begin == 0 ? task.bias + panel * width : partial;
    Word* const to = sums != nullptr ? sums : partial;
    const int64_t last_share = ceil_div(width, most_lanes) - 1;  // Of the next weights.

    // A shallow tile takes only a few dozen cycles, so little may be done for each.
    simd::TileProduct product = {.depth = depth.size(),
                                 .weights = weights_at(task, panel, depth.begin),
                                 .width = width,
                                 .start_step = depth.begin == 0 ? 0 : width,
                                 .sum_step = sums != nullptr ? sum_step : width};
    const void* const* const row_table = rows_.in(task.scratch) + rows.begin;
    const bool* const copied = copied_.in(task.scratch);
    const std::array offsets = {offsets_.data() + depth.begin, copy_offsets_.data()};
    const simd::TileKernel* kernel = &panels_.kernel_for({height, columns});
    // The loop over runs needs several tiles to prefetch the next weights.
    const bool takes_runs = has_runs_ && task.rows.size() > (run_length - 1) * height;
    const int64_t run_share = depth.size() * width / run_length;
    int64_t tile = static_cast<int>(rows.begin) / static_cast<int>(height);  // Dividing 32 bits is faster.
    for (int64_t row = 0; row < rows.size(); row += height, ++tile) {
      if (row + height > rows.size()) kernel = &panels_.kernel_for({rows.size() - row, columns});
      product.rows = row_table + row;
      product.offsets = offsets[copied[tile] ? 1 : 0];
      product.start = start + row * product.start_step;
      product.sums = to + row * product.sum_step;
      if (takes_runs && task.lookahead.empty()) {
        product.upcoming = tile < run_length ? next_weights + tile * run_share : product.weights;
        kernel->multiply_runs(product);
      } else {
        product.upcoming = task.lookahead.take(
            depth.size(), next_weights + std::min(tile, last_share) * depth.size() * most_lanes);
        kernel->multiply(product);
      }
    }
  }

  ProductGeometry geometry_;
  Panels panels_;
  int64_t group_;    // Factors in a word.
  int64_t factors_;  // In a row.
  int64_t depth_;    // The same in words.
  int64_t blocks_;   // That the depth is cut into.
  int threads_;
  Division division_;
  // What goes through the epilogue together. Whole rows are best, but only cached weights can be swept so
  // often.
  int64_t batch_panels_;
  int64_t batch_rows_ = 0;
  int64_t task_rows_ = 0;
  std::vector<int64_t> offsets_;
  std::vector<int64_t> copy_offsets_;
  bool has_runs_ = false;
  int64_t input_width_;
  Move move_;

  ScratchPlan shared_;
  Staged::SourceOf<std::byte> input_;
  Staged::SourceOf<Word> weights_;
  Staged::SourceOf<Word> bias_;
  ScratchPlan::Part<TaskTaker::Share> shares_;

  ScratchPlan own_;  // For each thread.
  Epilogue epilogue_;
  ScratchPlan::Part<const void*> rows_;
  ScratchPlan::Part<bool> copied_;  // For each tile.
  ScratchPlan::Part<Word> copies_;
  ScratchPlan::Part<Word> partial_sums_;
  ScratchPlan::Part<Word> final_sums_;
};

}  // namespace

Panels::Panels(int64_t columns, const simd::Multiplier& multiplier) : multiplier_(&multiplier) {
  const int64_t vectors = std::max<int64_t>(ceil_div(columns, multiplier_->lanes), 1);
  const int64_t panels = ceil_div(vectors * multiplier_->lanes, multiplier_->tiles.back().columns);
  const int64_t width = ceil_div(vectors, panels) * multiplier_->lanes;
  for (const simd::TileKernel& tile : multiplier_->tiles) {
    if (tile.columns == width) full_ = &tile;
  }
}

const simd::TileKernel& Panels::kernel_for(TileSize size) const {
  if (size.rows == full_->rows && size.columns == full_->columns) return *full_;
  return *std::ranges::find_if(multiplier_->tiles, [&](const simd::TileKernel& tile) {
    return tile.columns >= size.columns && tile.rows >= size.rows;
  });
}

double Panels::cycles(int64_t columns) const {
  return multiplier_->cycles_per_vector * static_cast<double>(ceil_div(columns, multiplier_->lanes));
}

Launch launch_product(const ProductOperands& operands, ProductGeometry geometry, const Panels& panels,
                      const Sizes& sizes, int threads) {
  return to_launch(ProductLaunch(operands, std::move(geometry), panels, sizes, threads));
}

}  // namespace camshaft::cpu
