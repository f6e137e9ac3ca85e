// Convolution and matrix product on Hopper: see kernels/product_wgmma.cuh.
#include "base/numeric.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/crews.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

struct WgmmaConfig : CrewConfig {
  int stages = 0;
  bool wraps = false;  // Whether any stage is filled twice.

  [[nodiscard]] int shared_bytes() const {
    return stages * round_up((tile.rows + tile.columns) * row_bytes, 1024) + own_bytes();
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
  for (const ops::WindowAxis& axis : {gemm.plane.y, gemm.plane.x}) {
    if (axis.stride > 8) return decline("has a stride of {}; the copy engine takes at most 8", axis.stride);
    for (const Dim& corner : {-axis.pad_before, last_corner(axis), Dim(axis.span() - 128)}) {
      if (corner.range().least < -128 || corner.range().most > 127)
        return decline("its window or padding is wider than the copy engine's 128");
    }
  }
  return std::nullopt;
}

/// Takes the deepest ring that fits and is of use. False if there is none.
bool complete(WgmmaConfig& config, const Gemm& gemm, const Target& target) {
  const int64_t steps = gemm.usual(gemm.step_count(config.tile, config.tile.depth));
  if ((config.split > 1 && steps < 2L * config.split) || !config.complete(gemm, steps, target)) return false;
  const bool endless = config.persistent || !gemm.channels.is_constant();
  config.stages =
      static_cast<int>(endless ? deepest_ring : std::min<int64_t>(config.block_steps, deepest_ring));
  while (config.stages > 0 && config.shared_bytes() > target.shared_for_each_of(config.crew.blocks_per_sm))
    --config.stages;
  config.wraps = endless || config.stages < config.block_steps;
  return !config.wraps || config.stages >= 3;  // Fewer would not hide the loads.
}

double estimate(const WgmmaConfig& config, const Gemm& gemm, const Target& target) {
  const auto [rows, columns, depth, width] = config.tile;
  const auto channels = static_cast<double>(std::max<int64_t>(gemm.usual(gemm.channels), 1));
  const double filled_bytes =
      channels * gemm.factor_bytes() / std::ceil(channels / depth);  // Of an average step.
  const bool fills_up = gemm.usual(gemm.channels) % depth != 0 && !overlaps_last_step(gemm, depth);
  const double cycles_per_row = 1.7 + (fills_up ? 5 / std::ceil(channels / depth) : 0);
  const double load = std::max((rows * filled_bytes + columns * config.row_bytes) / cost::l2_bytes_per_cycle,
                               rows * cycles_per_row);
  const double step =
      std::max(cost::overlapped(config.multiply_cycles(gemm), load), 140 / config.resident(gemm, target)) +
      30;
  return config.estimate(static_cast<double>(config.block_steps) * step, gemm, target);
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
  TensorMapLayout map = picture_map(gemm);
  map.box_width = tile.depth;
  map.box_rows = tile.rows;
  map.first_corner = {-plane.x.pad_before, -plane.y.pad_before};
  map.last_corner = {last_corner(plane.x), last_corner(plane.y)};
  map.hops = {static_cast<int>(plane.x.stride), static_cast<int>(plane.y.stride)};
  return map;
}

Kernel make_kernel(const Gemm& gemm, const WgmmaConfig& config, int multiprocessors) {
  const Tile tile = config.tile;
  const bool overlaps = overlaps_last_step(gemm, tile.depth);
  KernelWriter writer(*gemm.problem, "product_wgmma");
  writer.constant("kStages", config.stages);
  writer.flag("kOverlaps", overlaps);
  writer.flag("kWraps", config.wraps);
  config.write(writer, gemm);

  writer.tensor_map("a_map", left_map(gemm, tile));
  if (gemm.packed) {
    writer.prepared("b", gemm.right_type(), [=] {
      return pack_for_tensor_cores(gemm, tile, tile.depth, config.lanes,
                                   overlaps ? DepthOrder::overlapping : DepthOrder::by_tap);
    });
  } else {
    writer.absent("b", gemm.right_type());
    writer.tensor_map("b_map", matrix_map(1, gemm, gemm.output.columns, gemm.right_column_stride,
                                          gemm.right_strides, tile.depth, tile.columns));
  }
  return config.finish(std::move(writer), gemm, config.shared_bytes(), multiprocessors);
}

/// Deeper steps are fewer, so a shallow one has to earn its place by padding the channels less.
bool suits_channels(int depth, const Gemm& gemm) {
  const int64_t channels = gemm.usual(gemm.channels);
  return depth * gemm.factor_bytes() == 128 || (overlaps_last_step(gemm, depth) && channels < 2L * depth) ||
         round_up(channels, depth) < round_up(channels, 2L * depth);
}

}  // namespace

Offers offer_wgmma_product(const Problem& problem, const Target& target) {
  return offer_for_gemm(problem, target.objection_to(KernelFamily::wgmma), [&](const Gemm& gemm) -> Offers {
    if (auto objection = wgmma_objection(gemm, target)) return *objection;
    if (auto objection = copy_engine_objection(gemm)) return *objection;

    Offers offers;
    const auto suits = [&](int depth) { return suits_channels(depth, gemm); };
    for_each_crew(gemm, suits, [&](const CrewConfig& crew) {
      WgmmaConfig config = {crew};
      if (!complete(config, gemm, target)) return;
      offers.add(config.str(fmt::format("stages {}", config.stages)), estimate(config, gemm, target),
                 [gemm, config, count = target.multiprocessors] { return make_kernel(gemm, config, count); });
    });
    return offers.list.empty()
               ? decline("no tile suits groups of {} channels and this epilogue", gemm.channels)
               : offers;
  });
}

}  // namespace camshaft::cuda
