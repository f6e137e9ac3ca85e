// A convolution over a picture's few channels: see kernels/stem.cuh.
#include "base/numeric.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

constexpr int pixel_channels = 4;
constexpr int tile_width = 16;
constexpr int most_taps = 64;
constexpr int most_pixels_per_thread = 16;

int64_t steps_with(int64_t taps_per_row, const Plane& plane) {
  return ceil_div(plane.y.size * taps_per_row, 4);
}

/// Rounding a row of the window up to whole steps saves loads from shared memory, which is worth one step.
int64_t taps_per_row(const Plane& plane) {
  const int64_t rounded = round_up(plane.x.size, 4);
  return plane.x.size > 2 && steps_with(rounded, plane) <= steps_with(plane.x.size, plane) + 1 ? rounded
                                                                                               : plane.x.size;
}

int64_t steps_of(const Plane& plane) { return steps_with(taps_per_row(plane), plane); }

struct StemConfig {
  int warps, slabs, columns;
  DType half;
  int parts;  // How many halves carry each factor.

  [[nodiscard]] int threads() const { return 32 * warps; }
  [[nodiscard]] int tile_height() const { return warps * slabs; }
  [[nodiscard]] int64_t patch_pixels(const Plane& plane) const {
    return ((tile_height() - 1) * plane.y.stride + plane.y.span()) *
           ((tile_width - 1) * plane.x.stride + plane.x.span());
  }
  [[nodiscard]] int64_t shared_bytes(const Plane& plane) const {
    return round_up((steps_of(plane) * 4 * columns + patch_pixels(plane)) * parts * pixel_channels * 2, 16);
  }
  [[nodiscard]] Dim blocks(const Gemm& gemm, const Plane& plane) const {
    return plane.images * ceil_div(plane.out_height, tile_height()) * ceil_div(plane.out_width, tile_width) *
           ceil_div(gemm.output.columns, columns);
  }
};

/// `[panel][step][pair of fragments][part][lane][fragment][channel]`: each lane's operands for two
/// `mma.sync`s.
Tensor pack(const Gemm& gemm, const Plane& plane, const StemConfig& config, int lanes) {
  const int columns = config.columns;
  const Tensor weights = gemm.right().constant.value().converted(gemm.right_type()).converted(DType::f32);
  const Tensor first_parts = weights.converted(config.half).converted(DType::f32);
  const int64_t filters = weights.shape()[0];
  const int64_t channels = weights.shape()[1];
  const int64_t row = taps_per_row(plane);
  Tensor packed(DType::f32, {ceil_div(filters, columns), steps_of(plane), columns / 16, config.parts, 32, 2,
                             pixel_channels});
  std::vector<int64_t> at(packed.shape().size());
  for (float& value : packed.values<float>()) {
    const int64_t filter =
        at[0] * columns + column_in_slot(static_cast<int>(at[2] * 16 + at[5] * 8 + at[4] / 4), lanes);
    const int64_t tap = at[1] * 4 + at[4] % 4;
    if (filter < filters && tap / row < plane.y.size && tap % row < plane.x.size && at[6] < channels) {
      const int64_t offset =
          ((filter * channels + at[6]) * plane.y.size + tap / row) * plane.x.size + tap % row;
      value = first_parts.values<float>()[offset];
      if (at[3] == 1) value = weights.values<float>()[offset] - value;
    }
    next_position(at, packed.shape());
  }
  return packed.converted(config.half);
}

double estimate(const StemConfig& config, const Gemm& gemm, const Plane& plane, const Target& target) {
  const double tiles = cost::blocks_on_busiest(gemm.usual(config.blocks(gemm, plane)), target);
  const auto steps = static_cast<double>(steps_of(plane));
  const double shared_traffic =
      config.warps * config.parts * steps * (4 * config.slabs + config.columns / 4.0);
  const double loads = static_cast<double>(config.shared_bytes(plane)) / cost::l2_bytes_per_cycle;
  const double stores = config.tile_height() * config.columns;
  const double busy = tiles * (shared_traffic + loads + stores);
  return cost::microseconds(cost::overlapped(busy, cost::memory_cycles(gemm.bytes_moved(), target)));
}

Kernel make_kernel(const Gemm& gemm, const Plane& plane, const StemConfig& config) {
  const int lanes = gemm.lanes_for(config.columns);
  KernelWriter writer(*gemm.problem, "stem");
  writer.type("Half", name_of(config.half));
  writer.constant("kSlabs", config.slabs);
  writer.constant("kParts", config.parts);
  writer.constant("kTileN", config.columns);
  writer.constant("kChannels", gemm.channels.value());
  writer.constant("kTapsPerRow", taps_per_row(plane));
  plane.write(writer);
  writer.size("rows", gemm.output.rows);
  writer.size("columns", gemm.output.columns);
  writer.size("column_tiles", ceil_div(gemm.output.columns, config.columns));
  writer.size("tiles_y", ceil_div(plane.out_height, config.tile_height()));
  writer.size("tiles_x", ceil_div(plane.out_width, tile_width));
  writer.input("input", 0);
  writer.prepared("weights", config.half, [=] { return pack(gemm, plane, config, lanes); });
  write_bias(writer, gemm.product, 1, config.columns);
  write_epilogue(writer, gemm.product.epilogue, gemm.output, lanes, config.columns);
  return std::move(writer).finish(config.blocks(gemm, plane), config.threads(),
                                  static_cast<int>(config.shared_bytes(plane)));
}

}  // namespace

bool is_stem(const ops::Conv& conv, const Dim& channels) {
  const auto is_modest = [](const ops::WindowAxis& axis) { return axis.stride <= 4 && axis.span() <= 16; };
  return conv.groups == 1 && conv.window.size() == 2 && proven_at_most(channels, pixel_channels) &&
         std::ranges::all_of(conv.window, is_modest) &&
         conv.window[0].size * conv.window[1].size <= most_taps;
}

Offers offer_stem(const Problem& problem, const Target& target) {
  const auto* conv = problem.op.as<ops::Conv>();
  if (conv == nullptr || !is_stem(*conv, problem.inputs[1].shape()[1])) return {};
  return offer_for_gemm(problem, target.objection_to(KernelFamily::mma), [&](const Gemm& gemm) -> Offers {
    const ops::Product& product = gemm.product;
    if (!suits_tensor_cores(product, target) && !product.may_pair_halves)
      return decline("multiplies {}, which the tensor cores of sm_{} do not", product.operands, target.sm);
    if (product.operands == DType::f8e4m3fn && gemm.left().dtype() != product.operands)
      return decline("its input is stored as {}, not {}", gemm.left().dtype(), product.operands);
    // Two bfloats have the range of TF32, and more than its precision.
    const int parts = product.operands == DType::f32 ? 2 : 1;
    const DType half = product.operands == DType::bf16 || (parts == 2 && !product.may_pair_halves)
                           ? DType::bf16
                           : DType::f16;
    const Plane plane = std::get<Plane>(Plane::of(problem, conv->window));
    const int64_t filters = gemm.output.columns.value();
    const int snug = static_cast<int>(round_up(ceil_div(filters, ceil_div(filters, 96)), 16));

    Offers offers;
    for (const auto& [warps, slabs] : {std::pair(4, 1), {4, 2}, {8, 1}, {8, 2}, {4, 4}}) {
      const StemConfig config = {warps, slabs, snug, half, parts};
      if (slabs * snug > (is_float(product.operands) ? 256 : 128) ||
          config.shared_bytes(plane) > target.shared_per_block ||
          config.patch_pixels(plane) > int64_t{most_pixels_per_thread} * config.threads())
        continue;
      offers.add(fmt::format("{}x{}x{} warps {}", config.tile_height(), tile_width, snug, warps),
                 estimate(config, gemm, plane, target), [=] { return make_kernel(gemm, plane, config); });
    }
    return offers.list.empty() ? decline("its weights do not fit in shared memory") : offers;
  });
}

}  // namespace camshaft::cuda
