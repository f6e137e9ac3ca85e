// Convolution and matrix product on Hopper: see kernels/product_wgmma.cuh.
#include "base/numeric.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/tactics.h"
#include "cuda/tactics/wgmma_macros.h"

namespace camshaft::cuda {
namespace {

constexpr int deepest_ring = 12;
constexpr int first_with_mixed_signs = 1204;

/// How a block's groups of four warps divide its work.
struct Crew {
  int rows;
  int groups;
  bool take_turns;
  int blocks_per_sm;
};

// clang-format off
constexpr auto crews = std::to_array<Crew>({
    {64, 1, false, 2}, {64, 1, false, 3}, {64, 1, false, 1}, {64, 2, true, 1},
    {128, 2, false, 1}, {128, 2, false, 2}, {128, 2, true, 1}, {128, 1, false, 2},
    {192, 3, false, 1}, {256, 2, false, 1}, {256, 2, true, 1},
});
// clang-format on
constexpr std::array tile_widths = {16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256};

struct WgmmaConfig {
  Tile tile;
  Crew crew;
  int row_bytes;  // The depth of a step.
  int split = 1;
  int tables = 0;
  int lanes = 0;
  int stages = 0;
  bool persistent = false;
  bool wraps = false;  // Whether any stage is filled twice.
  bool fetch_early = false;
  bool moves_registers = false;  // The groups take most of those of a whole further one, which feeds them.

  [[nodiscard]] int consumers() const { return crew.groups * group_threads; }
  [[nodiscard]] int sums_per_thread() const {
    return tile.rows * tile.columns / (crew.take_turns ? group_threads : consumers());
  }
  [[nodiscard]] int threads() const { return consumers() + (moves_registers ? group_threads : 64); }
  /// Registers come in four files of 512 for each lane, and a warp lives in one of them.
  [[nodiscard]] int registers() const {
    if (moves_registers) return crew.groups == 2 ? 232 : 160;
    return std::min(255, 512 / ceil_div(threads() / 32 * crew.blocks_per_sm, 4) / 8 * 8);
  }

  [[nodiscard]] int shared_bytes() const {
    const int ring = stages * round_up((tile.rows + tile.columns) * row_bytes, 1024);
    const int shares = ceil_div(sums_per_thread() / lanes, split) * (split - 1) * lanes * 4 * consumers();
    const int copied_tables = consumers() / 32 * tables * tile.columns * 4;
    return ring + round_up(shares + copied_tables, 1024) + 1024;  // The last is for the barriers.
  }

  [[nodiscard]] std::string str() const {
    return fmt::format("{}x{}x{} groups {}{} stages {} blocks {}{}", tile.rows, tile.columns, tile.depth,
                       crew.groups, crew.take_turns ? " in turns" : "", stages, crew.blocks_per_sm,
                       split > 1 ? fmt::format(" split {}", split) : "");
  }
};

/// The copy engine is several times slower on a row that it has to fill up with zeros. So where a tap's
/// channels do not fill its last step, that step can start early and repeat channels, for which the weights
/// are zero. Floats must skip whole slices instead, since infinity times zero is NaN.
bool overlaps_last_step(const Gemm& gemm, int depth) {
  if (!gemm.packed || gemm.channels.value() < depth) return false;
  const int64_t bytes = gemm.channels.value() % depth * gemm.factor_bytes();
  return bytes > 0 && bytes % (is_float(gemm.product.operands) ? slice_bytes : 16) == 0;
}

Dim last_corner(const ops::WindowAxis& axis) { return axis.pad_after - (axis.span() - 1); }

std::optional<plan::Decline> copy_engine_objection(const Gemm& gemm) {
  if (!gemm.gathers) return std::nullopt;
  for (const auto& [axis, extent] :
       {std::pair(gemm.plane.y, gemm.plane.in_height), {gemm.plane.x, gemm.plane.in_width}}) {
    if (axis.stride > 8) return decline("has a stride of {}; the copy engine takes at most 8", axis.stride);
    for (const Dim& corner : {-axis.pad_before, last_corner(axis), Dim(axis.span() - 128)}) {
      if (corner.range().least < -128 || corner.range().most > 127)
        return decline("its window or padding is wider than the copy engine's 128");
    }
    if (!proven_less(0, extent) && !proven_less(axis.pad_before + axis.pad_after, axis.span()))
      return decline("its input may be empty while its output is not");
  }
  return std::nullopt;
}

/// A cluster must lie within one bank of 16 or 18 multiprocessors, which strands a few.
int usable_multiprocessors(const Target& target, int cluster) {
  constexpr int bank = 16;
  if (cluster <= 2 || target.multiprocessors < bank) return target.multiprocessors;
  return (target.multiprocessors - bank / 2) * (bank / cluster * cluster) / bank;
}

/// Fills in what follows from the tile and crew. False if it does not fit or is pointless.
bool complete(WgmmaConfig& config, const Gemm& gemm, const Target& target) {
  constexpr int working_registers = 40;
  config.lanes = gemm.lanes_for(config.tile.columns);
  const int sums = config.sums_per_thread();
  const int needed = sums + working_registers + gemm.loads.table_registers(config.lanes);
  const double operands = gemm.loads.registers;
  config.moves_registers = config.crew.groups > 1 && config.crew.blocks_per_sm == 1 &&
                           (sums > 80 || needed + operands * sums > config.registers());
  const int spare = config.registers() - needed;
  if (sums > 160 || spare < operands * config.tile.columns / 4) return false;
  config.fetch_early = spare >= operands * sums;

  const Dim tiles = gemm.tile_count(config.tile);
  const int64_t slots = int64_t{target.multiprocessors} * config.crew.blocks_per_sm;
  const int64_t steps = gemm.usual(gemm.step_count(config.tile, config.tile.depth));
  config.persistent = config.split == 1 && !proven_at_most(tiles, slots);
  if (config.crew.take_turns && gemm.usual(tiles) <= slots) return false;
  if (config.split > 1) {
    const bool worthwhile = gemm.usual(tiles) * config.split <= slots && steps >= 2L * config.split;
    if (!worthwhile || config.lanes < 4 || config.sums_per_thread() > 64) return false;
  }

  const bool endless = config.persistent || !gemm.channels.is_constant();
  const int64_t block_steps = ceil_div(steps, config.split);
  const int wanted = static_cast<int>(endless ? deepest_ring : std::min<int64_t>(block_steps, deepest_ring));
  config.stages = wanted;
  while (config.stages > 0 && config.shared_bytes() > target.shared_for_each_of(config.crew.blocks_per_sm))
    --config.stages;
  config.wraps = endless || config.stages < block_steps;
  if (config.wraps && config.stages < 3) return false;  // Too shallow to hide the loads.

  // Room for another block is only of use to a tile that needs it.
  const int64_t blocks = gemm.usual(tiles) * config.split;
  return blocks > int64_t{usable_multiprocessors(target, config.split)} * (config.crew.blocks_per_sm - 1);
}

double estimate(const WgmmaConfig& config, const Gemm& gemm, const Target& target) {
  const auto [rows, columns, depth] = config.tile;
  const auto channels = static_cast<double>(std::max<int64_t>(gemm.usual(gemm.channels), 1));
  const double filled_bytes =
      channels * gemm.factor_bytes() / std::ceil(channels / depth);  // Of an average step.
  const int64_t blocks = gemm.usual(gemm.tile_count(config.tile)) * config.split;
  const auto tiles = static_cast<double>(ceil_div(blocks, usable_multiprocessors(target, config.split)));
  const double resident = std::min<double>(tiles, config.crew.blocks_per_sm);
  const double steps =
      std::ceil(static_cast<double>(gemm.usual(gemm.step_count(config.tile, depth))) / config.split);

  // A narrow `wgmma` waits for shared memory, not for the tensor cores.
  const double slices = std::ceil(channels * gemm.factor_bytes() / slice_bytes) / std::ceil(channels / depth);
  const double multiply = rows / 64.0 * slices * std::max(columns / 2.0, 16 + columns / 4.0);
  const bool fills_up = gemm.usual(gemm.channels) % depth != 0 && !overlaps_last_step(gemm, depth);
  const double cycles_per_row = 1.7 + (fills_up ? 5 / std::ceil(channels / depth) : 0);
  const double load = std::max((rows * filled_bytes + columns * config.row_bytes) / cost::l2_bytes_per_cycle,
                               rows * cycles_per_row);
  const double main_loop = steps * (std::max(cost::overlapped(multiply, load), 140 / resident) + 30);
  const double exchange = config.split > 1 ? rows * columns / 3.8 + 100 * config.split : 0;
  const double epilogue = rows * columns / 17.0 / config.split + exchange;

  const bool hides_epilogue = config.crew.take_turns || resident > 1;
  const double busy = hides_epilogue
                          ? tiles * cost::overlapped(main_loop, epilogue) + std::min(main_loop, epilogue)
                          : tiles * (main_loop + epilogue);
  return cost::microseconds(cost::overlapped(busy, cost::memory_cycles(gemm.bytes_moved(), target)));
}

TensorMapLayout matrix_map(int operand, const Gemm& gemm, const Dim& rows, const Dim& row_stride,
                           const BatchPair& strides, int box_width, int box_rows) {
  const auto extent = [](const Dim& size, const Dim& stride) { return stride == 0 ? Dim(1) : size; };
  return {.operand = operand,
          .element_bytes = gemm.factor_bytes(),
          .sizes = {gemm.channels, rows, extent(gemm.batches.inner, strides.inner),
                    extent(gemm.batches.outer, strides.outer)},
          .strides = {row_stride, strides.inner, strides.outer},
          .box_width = box_width,
          .box_rows = box_rows};
}

TensorMapLayout left_map(const Gemm& gemm, const Tile& tile) {
  const Plane& plane = gemm.plane;
  if (!gemm.gathers)
    return matrix_map(0, gemm, gemm.output.rows, plane.x_stride, gemm.left_strides, tile.depth, tile.rows);
  return {.element_bytes = gemm.factor_bytes(),
          .sizes = {gemm.channels * gemm.batches.inner, plane.in_width, plane.in_height, plane.images},
          .strides = {plane.x_stride, plane.y_stride, plane.image_stride},
          .box_width = tile.depth,
          .box_rows = tile.rows,
          .first_corner = {-plane.x.pad_before, -plane.y.pad_before},
          .last_corner = {last_corner(plane.x), last_corner(plane.y)},
          .hops = {static_cast<int>(plane.x.stride), static_cast<int>(plane.y.stride)}};
}

/// How many instructions it takes to multiply the channels that are left for each tap's last step.
int64_t last_slices(const Gemm& gemm, int depth) {
  const int64_t channels = gemm.channels.is_constant() ? (gemm.channels.value() - 1) % depth + 1 : depth;
  return ceil_div(channels * gemm.factor_bytes(), slice_bytes);
}

Kernel make_kernel(const Gemm& gemm, const WgmmaConfig& config, int multiprocessors) {
  const Tile tile = config.tile;
  const bool overlaps = overlaps_last_step(gemm, tile.depth);
  KernelWriter writer(*gemm.problem, "product_wgmma");
  writer.constant("kGroups", config.crew.groups);
  writer.constant("kBlocksPerSm", config.crew.blocks_per_sm);
  writer.constant("kStages", config.stages);
  writer.constant("kSplit", config.split);
  writer.flag("kTakeTurns", config.crew.take_turns);
  writer.flag("kPersistent", config.persistent);
  writer.flag("kOverlaps", overlaps);
  writer.flag("kWraps", config.wraps);
  writer.flag("kFetchEarly", config.fetch_early);
  writer.flag("kMoveRegisters", config.moves_registers);
  writer.constant("kRegisters", config.registers());
  writer.constant("kLastSlices", last_slices(gemm, tile.depth));
  writer.append(wgmma_macros(gemm.left().dtype(), gemm.right_type(), tile.columns));
  gemm.write(writer, tile, tile.depth, config.lanes);

  writer.tensor_map("a_map", left_map(gemm, tile));
  if (gemm.packed) {
    writer.prepared("b", gemm.right_type(),
                    [=] { return pack_for_tensor_cores(gemm, tile, tile.depth, config.lanes, overlaps); });
  } else {
    writer.absent("b", gemm.right_type());
    writer.tensor_map("b_map", matrix_map(1, gemm, gemm.output.columns, gemm.right_column_stride,
                                          gemm.right_strides, tile.depth, tile.columns));
  }
  const Dim tiles = gemm.tile_count(tile);
  writer.size("tiles", tiles);
  const Dim blocks =
      config.persistent ? min(tiles, Dim(multiprocessors) * config.crew.blocks_per_sm) : tiles * config.split;
  return std::move(writer).finish(blocks, config.threads(), config.shared_bytes(), config.split);
}

/// Deeper steps are fewer, so a shallow one has to earn its place by padding the channels less.
bool suits_channels(int depth, const Gemm& gemm) {
  const int64_t channels = gemm.usual(gemm.channels);
  // A copy that ran past its group's channels would read the next group's, not zeros.
  if (gemm.gathers && gemm.grouped && channels % depth != 0) return false;
  const int row_bytes = depth * gemm.factor_bytes();
  if (row_bytes > slice_bytes && channels <= depth / 2) return false;
  return row_bytes == 128 || (overlaps_last_step(gemm, depth) && channels < 2L * depth) ||
         round_up(channels, depth) < round_up(channels, 2L * depth);
}

/// A width is worth trying if no narrower one covers the columns in as few tiles.
bool is_snug(int width, int64_t columns) {
  return std::ranges::none_of(tile_widths, [&](int other) {
    return other < width && ceil_div(columns, other) == ceil_div(columns, width) &&
           (other % 32 == 0 || width % 32 != 0);
  });
}

}  // namespace

Offers offer_wgmma_product(const Problem& problem, const Target& target) {
  return offer_for_gemm(problem, target.objection_to(KernelFamily::wgmma), [&](const Gemm& gemm) -> Offers {
    if (auto objection = gemm.tensor_core_objection(target)) return *objection;
    if (auto objection = copy_engine_objection(gemm)) return *objection;
    if (gemm.left().dtype() != gemm.right_type() && target.nvrtc < first_with_mixed_signs)
      return decline("multiplying {} by {} needs NVRTC 12.4 or later", gemm.left().dtype(),
                     gemm.right_type());

    Offers offers;
    for (const int row_bytes : {128, 64, slice_bytes}) {
      const int depth = row_bytes / gemm.factor_bytes();
      if (!suits_channels(depth, gemm)) continue;
      for (const int columns : tile_widths) {
        if (!is_snug(columns, gemm.usual(gemm.output.columns))) continue;
        for (const Crew& crew : crews) {
          for (const int split : {1, 2, 3, 4, 6, 8}) {
            WgmmaConfig config = {{crew.rows, columns, depth}, crew, row_bytes, split, gemm.loads.tables};
            if (!complete(config, gemm, target)) continue;
            offers.add(
                config.str(), estimate(config, gemm, target),
                [gemm, config, count = target.multiprocessors] { return make_kernel(gemm, config, count); });
          }
        }
      }
    }
    return offers.list.empty()
               ? decline("no tile suits groups of {} channels and this epilogue", gemm.channels)
               : offers;
  });
}

}  // namespace camshaft::cuda
