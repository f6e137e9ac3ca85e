// Convolution and matrix product with `mma.sync`: see kernels/product_mma.cuh.
#include "base/numeric.h"
#include "cuda/prologue.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/tactics.h"
#include "cuda/tactics/warps.h"

namespace camshaft::cuda {
namespace {

/// Threads copy 16 bytes at a time, so a tap's channels need no more padding than that.
int copied_channels(const Gemm& gemm) { return 16 / gemm.factor_bytes(); }

/// A tile, and how many warps lie along each of its sides.
struct WarpLayout {
  int rows, columns, warps_down, warps_across;
};

// clang-format off
constexpr auto layouts = std::to_array<WarpLayout>({
    {256, 128, 4, 2}, {128, 256, 2, 4}, {128, 128, 2, 2}, {128, 128, 4, 2}, {128, 160, 4, 2}, {128, 96, 4, 2},
    {256, 64, 4, 1}, {128, 80, 4, 1}, {128, 64, 4, 1}, {128, 48, 4, 1}, {128, 32, 4, 1}, {128, 16, 4, 1},
    {64, 128, 2, 2}, {64, 80, 4, 1}, {64, 64, 2, 2}, {64, 48, 4, 1}, {64, 32, 4, 1}, {64, 16, 4, 1},
    {32, 64, 2, 2}, {32, 32, 2, 2}, {16, 64, 1, 4}, {16, 32, 1, 2},
});
// clang-format on

struct MmaConfig {
  Tile tile;
  WarpLayout layout;
  int row_bytes;  // The depth of a step.
  int stages = 0;
  Residence residence;

  [[nodiscard]] int threads() const { return 32 * layout.warps_down * layout.warps_across; }
  [[nodiscard]] int warp_rows() const { return tile.rows / layout.warps_down; }
  [[nodiscard]] int warp_columns() const { return tile.columns / layout.warps_across; }
  [[nodiscard]] int sums_per_thread() const { return tile.rows * tile.columns / threads(); }
  [[nodiscard]] int shared_bytes() const { return stages * (tile.rows + tile.columns) * row_bytes; }
  [[nodiscard]] std::string str() const {
    return fmt::format("{}x{}x{} warps {}x{} stages {}", tile.rows, tile.columns, tile.depth,
                       layout.warps_down, layout.warps_across, stages);
  }
};

/// Fills in what follows from the tile and ring. False if it does not fit or is pointless.
bool complete(MmaConfig& config, const Gemm& gemm, const Target& target) {
  const int64_t steps = gemm.usual(gemm.step_count(config.tile, copied_channels(gemm)));
  if (config.shared_bytes() > target.shared_per_block || config.stages > std::max<int64_t>(steps + 1, 2))
    return false;
  if (target.sm < 80 && config.stages > 2) return false;  // Its copies cannot run ahead.
  if (config.tile.columns >= 2 * round_up(gemm.usual(gemm.output.columns), 16)) return false;

  // Sums, fragments, where each copied row lies, and the rest.
  const int copied_rows = ceil_div(config.tile.rows * config.row_bytes / 16, config.threads());
  const double operands = gemm.loads.registers;
  const int staging = target.sm < 80 ? 8 * copied_rows : 0;
  const int prologue = gemm.prologue ? 40 : 0;
  const int widened = gemm.product.operands == DType::f8e4m3fn ? config.warp_rows() / 2 : 0;
  const double needed = config.sums_per_thread() + widened +
                        gemm.loads.table_registers(gemm.lanes_for(config.warp_columns())) +
                        config.warp_rows() / 2.0 + 4 * copied_rows + staging + prologue + 48 +
                        operands * config.warp_columns() / 4;
  const std::optional residence =
      Residence::of(gemm, target, config.threads(), config.shared_bytes(), config.sums_per_thread(), needed);
  if (residence) config.residence = *residence;
  return residence.has_value();
}

double estimate(const MmaConfig& config, const Gemm& gemm, const Target& target) {
  const int rows = config.tile.rows;
  const int columns = config.tile.columns;
  const Workload work(gemm, config.tile, config.residence, target);
  const auto steps = static_cast<double>(gemm.usual(gemm.step_count(config.tile, copied_channels(gemm))));

  const double volume = static_cast<double>(rows) * columns * config.row_bytes / 2;  // As if of halves.
  const double warps = work.resident * config.threads() / 32;
  const double multiply = volume / 1250 * (warps < 8 ? 1.3 : 1) * std::max(4 / warps, 1.0);
  const double copied = (rows + columns) * config.row_bytes;
  const double shared_traffic =
      (copied + volume * 2 / config.warp_rows() + volume * 2 / config.warp_columns()) / 128;
  const double latency = std::max(cost::load_latency / (config.stages - 1), 150.0) / work.resident;
  const double step = std::max(
      cost::overlapped(std::max(multiply, shared_traffic), copied / cost::l2_bytes_per_cycle), latency);
  return work.microseconds(gemm, config.tile, steps * (cost::mma_slack * step + 40 / work.resident), target);
}

Kernel make_kernel(const Gemm& gemm, const MmaConfig& config) {
  const int lanes = gemm.lanes_for(config.warp_columns());
  KernelWriter writer(*gemm.problem, "product_mma");
  writer.constant("kWarpsM", config.layout.warps_down);
  writer.constant("kStages", config.stages);
  config.residence.write(writer);
  gemm.write(writer, config.tile, copied_channels(gemm), lanes);
  writer.flag("kHasPrologue", gemm.prologue.has_value());
  if (gemm.prologue) write_prologue(writer, *gemm.prologue, gemm.output);
  writer.input("a", 0);
  if (gemm.packed) {
    writer.prepared("b", gemm.right_type(),
                    [=] { return pack_for_tensor_cores(gemm, config.tile, copied_channels(gemm), lanes); });
  } else {
    writer.input("b", 1);
  }
  return std::move(writer).finish(gemm.tile_count(config.tile), config.threads(), config.shared_bytes());
}

Offers offer_layouts(const Gemm& gemm, const Target& target) {
  if (auto objection = gemm.tensor_core_objection(target)) return *objection;
  Offers offers;
  for (const WarpLayout& layout : layouts) {
    for (const int row_bytes : {128, 64}) {
      for (const int stages : {2, 3, 4, 6, 8}) {
        MmaConfig config = {
            {layout.rows, layout.columns, row_bytes / gemm.factor_bytes()}, layout, row_bytes, stages};
        if (complete(config, gemm, target))
          offers.add(config.str(), estimate(config, gemm, target), [=] { return make_kernel(gemm, config); });
      }
    }
  }
  return offers.list.empty() ? decline("its epilogue needs too many registers") : offers;
}

}  // namespace

Offers offer_mma_product(const Problem& problem, const Target& target) {
  const auto offer = [&](const Gemm& gemm) { return offer_layouts(gemm, target); };
  return offer_for_gemm(problem, target.objection_to(KernelFamily::mma), offer, /*takes_prologue=*/true);
}

}  // namespace camshaft::cuda
