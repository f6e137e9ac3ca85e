#include "cuda/tactics/crews.h"

#include "base/numeric.h"
#include "cuda/tactics/cost.h"

namespace camshaft::cuda {
namespace {

// clang-format off
constexpr auto crews = std::to_array<Crew>({
    {64, 1, false, 2}, {64, 1, false, 3}, {64, 1, false, 1}, {64, 2, true, 1},
    {128, 2, false, 1}, {128, 2, false, 2}, {128, 2, true, 1}, {128, 1, false, 2},
    {192, 3, false, 1}, {256, 2, false, 1}, {256, 2, true, 1},
});
// clang-format on
constexpr std::array tile_widths = {16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256};

/// A cluster must lie within one bank of 16 or 18 multiprocessors, which strands a few.
int usable_multiprocessors(const Target& target, int cluster) {
  constexpr int bank = 16;
  if (cluster <= 2 || target.multiprocessors < bank) return target.multiprocessors;
  return (target.multiprocessors - bank / 2) * (bank / cluster * cluster) / bank;
}

/// How many instructions it takes to multiply the channels that are left for each tap's last step.
int64_t last_slices(const Gemm& gemm, int depth) {
  const int64_t channels = gemm.channels.is_constant() ? (gemm.channels.value() - 1) % depth + 1 : depth;
  return ceil_div(channels * gemm.factor_bytes(), slice_bytes);
}

/// A width is worth trying if no narrower one covers the columns in as few tiles.
bool is_snug(int width, int64_t columns) {
  return std::ranges::none_of(tile_widths, [&](int other) {
    return other < width && ceil_div(columns, other) == ceil_div(columns, width) &&
           (other % 32 == 0 || width % 32 != 0);
  });
}

}  // namespace

int CrewConfig::sums_per_thread() const {
  return tile.rows * tile.columns / (crew.take_turns ? group_threads : consumers());
}

// Registers come in four files of 512 for each lane, and a warp lives in one of them.
int CrewConfig::registers_at_launch() const {
  return std::min(255, 512 / ceil_div(threads() / 32 * crew.blocks_per_sm, 4) / 8 * 8);
}

int CrewConfig::registers() const {
  if (moves_registers) return crew.groups == 2 ? 232 : 160;
  return registers_at_launch();
}

int CrewConfig::own_bytes() const {
  constexpr int barriers = 1024;
  const int shares = ceil_div(sums_per_thread() / lanes, split) * (split - 1) * lanes * 4 * consumers();
  const int copied_tables = consumers() / 32 * tables * tile.columns * 4;
  return round_up(shares + copied_tables, 1024) + barriers;
}

bool CrewConfig::complete(const Gemm& gemm, int64_t steps, const Target& target) {
  constexpr int working_registers = 40;
  constexpr int instruction_registers = 26;
  tables = gemm.loads.tables;
  lanes = gemm.lanes_for(tile.columns);
  const int sums = sums_per_thread();
  const int needed = sums + working_registers + gemm.loads.table_registers(lanes);
  const double operands = gemm.loads.registers;
  moves_registers =
      crew.groups > 1 && crew.blocks_per_sm == 1 && (sums > 80 || needed + operands * sums > registers());
  const int spare = registers() - needed;
  // Each instruction must also fit the registers that a thread has before any move.
  if (tile.columns / 2 + instruction_registers > registers_at_launch()) return false;
  if (sums > 160 || spare < operands * tile.columns / 4) return false;
  fetch_early = spare >= operands * sums;

  const Dim tiles = gemm.tile_count(tile);
  const int64_t blocks = gemm.usual(tiles) * split;
  const int64_t slots = int64_t{target.multiprocessors} * crew.blocks_per_sm;
  block_steps = ceil_div(steps, split);
  persistent = split == 1 && !proven_at_most(tiles, slots);
  if (crew.take_turns && gemm.usual(tiles) <= slots) return false;
  if (split > 1 && (blocks > slots || steps < split || lanes < 4 || sums > 64)) return false;
  // Room for another block is only of use to a tile that needs it.
  return blocks > int64_t{usable_multiprocessors(target, split)} * (crew.blocks_per_sm - 1);
}

double CrewConfig::tiles_on_busiest(const Gemm& gemm, const Target& target) const {
  return static_cast<double>(
      ceil_div(gemm.usual(gemm.tile_count(tile)) * split, usable_multiprocessors(target, split)));
}

double CrewConfig::resident(const Gemm& gemm, const Target& target) const {
  return std::min<double>(tiles_on_busiest(gemm, target), crew.blocks_per_sm);
}

// A narrow `wgmma` waits for shared memory, not for the tensor cores.
double CrewConfig::multiply_cycles(const Gemm& gemm) const {
  const auto channels = static_cast<double>(std::max<int64_t>(gemm.usual(gemm.channels), 1));
  const double slices =
      std::ceil(channels * gemm.factor_bytes() / slice_bytes) / std::ceil(channels / tile.depth);
  return tile.rows / 64.0 * slices * std::max(tile.columns / 2.0, 16 + tile.columns / 4.0);
}

double CrewConfig::estimate(double main_loop, const Gemm& gemm, const Target& target) const {
  const double tiles = tiles_on_busiest(gemm, target);
  const double sums = tile.rows * tile.columns;
  const double epilogue = sums / 17 / split + (split > 1 ? sums / 3.8 + 100 * split : 0);
  const bool hides_epilogue = crew.take_turns || resident(gemm, target) > 1;
  const double busy = hides_epilogue
                          ? tiles * cost::overlapped(main_loop, epilogue) + std::min(main_loop, epilogue)
                          : tiles * (main_loop + epilogue);
  return cost::microseconds(cost::overlapped(busy, cost::memory_cycles(gemm.bytes_moved(), target)));
}

std::string CrewConfig::str(std::string_view stages) const {
  return fmt::format("{}x{}x{} groups {}{} {} blocks {}{}", tile.rows, tile.columns, tile.depth, crew.groups,
                     crew.take_turns ? " in turns" : "", stages, crew.blocks_per_sm,
                     split > 1 ? fmt::format(" split {}", split) : "");
}

void CrewConfig::write(KernelWriter& writer, const Gemm& gemm) const {
  writer.constant("kGroups", crew.groups);
  writer.constant("kBlocksPerSm", crew.blocks_per_sm);
  writer.constant("kSplit", split);
  writer.flag("kTakeTurns", crew.take_turns);
  writer.flag("kPersistent", persistent);
  writer.flag("kFetchEarly", fetch_early);
  writer.flag("kMoveRegisters", moves_registers);
  writer.constant("kRegisters", registers());
  writer.constant("kLastSlices", last_slices(gemm, tile.depth));
  writer.append(wgmma_macros(gemm.left().dtype(), gemm.right_type(), tile.columns));
  writer.size("tiles", gemm.tile_count(tile));
  gemm.write(writer, tile, tile.depth, lanes);
}

Kernel CrewConfig::finish(KernelWriter writer, const Gemm& gemm, int shared_bytes,
                          int multiprocessors) const {
  const Dim tiles = gemm.tile_count(tile);
  const Dim blocks = persistent ? min(tiles, Dim(multiprocessors) * crew.blocks_per_sm) : tiles * split;
  return std::move(writer).finish(blocks, threads(), shared_bytes, split);
}

std::optional<plan::Decline> wgmma_objection(const Gemm& gemm, const Target& target) {
  constexpr int first_with_mixed_signs = 1204;
  if (auto objection = gemm.tensor_core_objection(target)) return objection;
  if (gemm.left().dtype() != gemm.right_type() && target.nvrtc < first_with_mixed_signs)
    return decline("multiplying {} by {} needs NVRTC 12.4 or later", gemm.left().dtype(), gemm.right_type());
  if (!gemm.gathers) return std::nullopt;
  for (const auto& [axis, extent] :
       {std::pair(gemm.plane.y, gemm.plane.in_height), {gemm.plane.x, gemm.plane.in_width}}) {
    if (!proven_less(0, extent) && !proven_less(axis.pad_before + axis.pad_after, axis.span()))
      return decline("its input may be empty while its output is not");
  }
  return std::nullopt;
}

void for_each_crew(const Gemm& gemm, const std::function<bool(int depth)>& suits,
                   const std::function<void(const CrewConfig&)>& visit) {
  const int64_t channels = gemm.usual(gemm.channels);
  for (const int row_bytes : {128, 64, slice_bytes}) {
    const int depth = row_bytes / gemm.factor_bytes();
    // A copy that ran past its group's channels would read the next group's, not zeros.
    if (gemm.gathers && gemm.grouped && channels % depth != 0) continue;
    if ((row_bytes > slice_bytes && channels <= depth / 2) || !suits(depth)) continue;
    for (const int columns : tile_widths) {
      if (!is_snug(columns, gemm.usual(gemm.output.columns))) continue;
      for (const Crew& crew : crews) {
        for (const int split : {1, 2, 3, 4, 6, 8})
          visit({{crew.rows, columns, depth}, crew, row_bytes, split});
      }
    }
  }
}

TensorMapLayout picture_map(const Gemm& gemm) {
  const Plane& plane = gemm.plane;
  return {.element_bytes = gemm.factor_bytes(),
          .sizes = {gemm.channels * gemm.batches.inner, plane.in_width, plane.in_height, plane.images},
          .strides = {plane.x_stride, plane.y_stride, plane.image_stride}};
}

}  // namespace camshaft::cuda
