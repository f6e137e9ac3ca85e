// Convolution over patches with `mma.sync`: see kernels/halo_mma.cuh.
#include "base/numeric.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/patches.h"
#include "cuda/tactics/tactics.h"
#include "cuda/tactics/warps.h"

namespace camshaft::cuda {
namespace {

/// Each warp has `slabs` times 16 pixels of one strip, and its share of the columns.
struct StripLayout {
  int strips, slabs, warps_across;
};

constexpr auto strip_layouts =
    std::to_array<StripLayout>({{4, 4, 1}, {4, 4, 2}, {2, 4, 2}, {4, 2, 1}, {4, 2, 2}, {2, 2, 2}, {4, 1, 1}});

struct StripConfig {
  Tile tile;
  StripLayout layout;
  int row_bytes;  // The depth of a step.
  int stages;
  Residence residence;

  [[nodiscard]] int threads() const { return 32 * layout.strips * layout.warps_across; }
  [[nodiscard]] int warp_columns() const { return tile.columns / layout.warps_across; }
  [[nodiscard]] int sums_per_thread() const { return layout.slabs * warp_columns() / 2; }
  /// The fragments that a warp loads for one column of taps.
  [[nodiscard]] int reach(const Plane& plane) const {
    return static_cast<int>((layout.slabs - 1) * plane.y.stride + plane.y.span());
  }
  [[nodiscard]] int stage_bytes(const Plane& plane) const {
    return (static_cast<int>(plane.taps()) * tile.columns + round_up(Patch(tile, plane).pixels(), 8)) *
               row_bytes +
           128;
  }
  [[nodiscard]] std::string str() const {
    return fmt::format("{}x{}x{} warps {}x{} stages {}", tile.rows, tile.columns, tile.depth, layout.strips,
                       layout.warps_across, stages);
  }
};

int64_t patch_steps(const StripConfig& config, const Gemm& gemm) {
  return ceil_div(gemm.channels.value(), config.tile.depth);
}

/// Fills in what follows from the tile and ring. False if it does not fit or is pointless.
bool complete(StripConfig& config, const Gemm& gemm, const Target& target) {
  const int shared_bytes = config.stages * config.stage_bytes(gemm.plane);
  if (shared_bytes > target.shared_per_block || config.stages > patch_steps(config, gemm)) return false;
  if (target.sm < 80 && config.stages > 1) return false;  // Its copies cannot run ahead.

  const int passes =
      ceil_div(Patch(config.tile, gemm.plane).pixels() * config.row_bytes / 16, config.threads());
  const int fragments = 4 * config.reach(gemm.plane) * (gemm.product.operands == DType::f8e4m3fn ? 3 : 1);
  const double operands = gemm.loads.registers;
  const double needed = config.sums_per_thread() + fragments + (target.sm < 80 ? 6 : 2) * passes + 56 +
                        gemm.loads.table_registers(gemm.lanes_for(config.warp_columns())) +
                        operands * config.warp_columns() / 4;
  const std::optional residence =
      Residence::of(gemm, target, config.threads(), shared_bytes, config.sums_per_thread(), needed);
  if (residence) config.residence = *residence;
  return residence.has_value();
}

double estimate(const StripConfig& config, const Gemm& gemm, const Target& target) {
  const Plane& plane = gemm.plane;
  const Workload work(gemm, config.tile, config.residence, target);
  const double sums = config.tile.rows * config.tile.columns;
  const double warps = work.resident * config.threads() / 32;
  const double multiply =
      sums * static_cast<double>(plane.taps()) * config.row_bytes / 2 / 1250 * (warps < 8 ? 1.2 : 1);
  const double copied = config.stage_bytes(plane);
  const auto rows_read =
      static_cast<double>(16 * config.reach(plane) * plane.x.size + config.warp_columns() * plane.taps());
  const double shared_traffic = (copied + rows_read * config.row_bytes * config.threads() / 32) / 128;
  const double load = copied / cost::l2_bytes_per_cycle;
  const double exposed = config.stages == 1 ? (cost::load_latency + load) / work.resident / work.resident : 0;
  const double step = cost::mma_slack * cost::overlapped(std::max(multiply, shared_traffic), load) + exposed +
                      80 / work.resident;
  return work.microseconds(gemm, config.tile, static_cast<double>(patch_steps(config, gemm)) * step, target);
}

Kernel make_kernel(const Gemm& gemm, const StripConfig& config) {
  const Tile tile = config.tile;
  const int lanes = gemm.lanes_for(config.warp_columns());
  KernelWriter writer(*gemm.problem, "halo_mma");
  writer.constant("kWarpsM", config.layout.strips);
  writer.constant("kStages", config.stages);
  config.residence.write(writer);
  write_rectangles(writer, gemm, tile);
  gemm.write(writer, tile, tile.depth, lanes);
  writer.input("a", 0);
  writer.prepared("b", gemm.right_type(), [=] {
    return pack_for_tensor_cores(gemm, tile, tile.depth, lanes, DepthOrder::by_channels);
  });
  return std::move(writer).finish(gemm.tile_count(tile), config.threads(),
                                  config.stages * config.stage_bytes(gemm.plane));
}

void offer_rings(Offers& offers, const Gemm& gemm, StripLayout layout, Tile tile, const Target& target) {
  for (const int row_bytes : {64, 32}) {
    tile.depth = row_bytes / gemm.factor_bytes();
    if (row_bytes > 32 &&
        round_up(gemm.channels.value(), tile.depth) > round_up(gemm.channels.value(), tile.depth / 2))
      continue;
    for (const int stages : {1, 2, 4}) {
      StripConfig config = {tile, layout, row_bytes, stages};
      if (complete(config, gemm, target))
        offers.add(config.str(), estimate(config, gemm, target), [=] { return make_kernel(gemm, config); });
    }
  }
}

}  // namespace

Offers offer_mma_halo(const Problem& problem, const Target& target) {
  return offer_for_patches(problem, target.objection_to(KernelFamily::mma), [&](const Gemm& gemm) -> Offers {
    if (auto objection = gemm.tensor_core_objection(target)) return *objection;
    Offers offers;
    for (const StripLayout& layout : strip_layouts) {
      const int rows = layout.strips * layout.slabs * 16;
      const int width = best_width(gemm, rows, layout.strips);
      for (const int warp_columns : {16, 32, 48, 64, 80}) {
        const int columns = warp_columns * layout.warps_across;
        if (columns - 16 * layout.warps_across >= gemm.output.columns.value()) break;
        offer_rings(offers, gemm, layout, {.rows = rows, .columns = columns, .width = width}, target);
      }
    }
    return offers.list.empty() ? decline("its window needs too many registers or too much shared memory")
                               : offers;
  });
}

}  // namespace camshaft::cuda
