#include "cuda/tactics/packing.h"

#include <algorithm>

#include "base/numeric.h"
#include "ops/matmul.h"
#include "ops/strided.h"

namespace camshaft::cuda {
namespace {

/// The right factor as `[groups * columns][depth]`, zero where the depth is padded.
Tensor filters_by_depth(const Gemm& gemm, DType dtype, int tap_unit, int64_t depth) {
  const Tensor weights = gemm.right().constant.value().converted(gemm.right_type()).converted(dtype);
  const int64_t channels = gemm.channels.value();
  const int64_t taps = gemm.plane.taps();
  const int64_t filters = weights.size() / channels / taps;
  const ops::Strided source = {gemm.problem->op.is<ops::MatMul>()
                                   ? std::vector<int64_t>{1, 0, filters}
                                   : std::vector<int64_t>{channels * taps, 1, taps}};
  Tensor result(dtype, {filters, depth});
  ops::copy_strided(dtype, std::array{filters, taps, channels}, weights.data(), source, result.data(),
                    {{depth, round_up(channels, tap_unit), 1}});
  return result;
}

/// Swaps each tap's last channels with the zeros that pad them to a unit.
void move_last_channels_back(Tensor& filters, int64_t channels, int unit) {
  const size_t width = size_of(filters.dtype());
  const int64_t tap_depth = round_up(channels, unit);
  for (int64_t end = tap_depth; end <= filters.size(); end += tap_depth) {
    std::byte* const last_unit = filters.data() + (end - unit) * width;
    std::rotate(last_unit, last_unit + channels % unit * width, last_unit + unit * width);
  }
}

/// Tensor cores would truncate.
void round_to_tf32(float& value) {
  if (std::isfinite(value))
    value = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU);
}

/// How the filters fall into panels: each group starts a new one.
struct Panels {
  int64_t groups;
  int64_t columns;
  int64_t width;

  Panels(const Gemm& gemm, const Tile& tile)
      : groups(gemm.grouped ? gemm.batches.inner.value() : 1),
        columns(gemm.output.columns.value()),
        width(tile.columns) {}

  [[nodiscard]] int64_t count() const { return groups * ceil_div(columns, width); }
  /// The filter in one column of a panel, unless that is padding.
  [[nodiscard]] std::optional<int64_t> filter(int64_t panel, int64_t column) const {
    const int64_t per_group = ceil_div(columns, width);
    const int64_t in_group = panel % per_group * width + column;
    return in_group < columns ? std::optional(panel / per_group * columns + in_group) : std::nullopt;
  }
};

}  // namespace

int column_in_slot(int slot, int lanes) {
  const int within = slot % (4 * lanes);
  return slot - within + within % 8 / 2 * lanes + within / 8 * 2 + within % 2;
}

Tensor pack_for_tensor_cores(const Gemm& gemm, const Tile& tile, int tap_unit, int lanes, DepthOrder order) {
  using Chunk = std::array<std::byte, 16>;
  const int64_t steps = gemm.step_count(tile, tap_unit).value();
  Tensor filters = filters_by_depth(gemm, gemm.right_type(), tap_unit, steps * tile.depth);
  if (order == DepthOrder::overlapping) move_last_channels_back(filters, gemm.channels.value(), tap_unit);
  const Panels panels(gemm, tile);
  Tensor packed(filters.dtype(), {panels.count(), steps, tile.columns, tile.depth});

  const int64_t chunks = tile.depth * gemm.factor_bytes() / 16;
  const int64_t taps = order == DepthOrder::by_channels ? gemm.plane.taps() : 1;
  std::vector<int64_t> places;
  for (int64_t step = 0; step < steps; ++step)
    places.push_back(step % (steps / taps) * taps + step / (steps / taps));
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    for (int slot = 0; slot < tile.columns; ++slot) {
      const std::optional<int64_t> filter = panels.filter(panel, column_in_slot(slot, lanes));
      if (!filter) continue;
      const Chunk* from = reinterpret_cast<const Chunk*>(filters.data()) + *filter * steps * chunks;
      const int64_t swizzle = slot * chunks / 8 % chunks;
      for (const int64_t step : places) {
        Chunk* const row =
            reinterpret_cast<Chunk*>(packed.data()) + ((panel * steps + step) * tile.columns + slot) * chunks;
        for (int64_t chunk = 0; chunk < chunks; ++chunk) row[chunk ^ swizzle] = *from++;
      }
    }
  }
  if (packed.dtype() == DType::f32) std::ranges::for_each(packed.values<float>(), round_to_tf32);
  return packed;
}

Tensor pack_for_plain(const Gemm& gemm, const Tile& tile, int tap_unit) {
  const int64_t depth = gemm.step_count(tile, tap_unit).value() * tile.depth;
  const Tensor filters = filters_by_depth(gemm, sum_type(*gemm.problem), tap_unit, depth);
  const Panels panels(gemm, tile);
  Tensor packed(filters.dtype(), {panels.count(), depth, tile.columns});
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    for (int column = 0; column < tile.columns; ++column) {
      if (const std::optional<int64_t> filter = panels.filter(panel, column)) {
        ops::copy_strided(filters.dtype(), std::array{depth}, filters.data(), {{1}, *filter * depth},
                          packed.data(), {{tile.columns}, panel * depth * tile.columns + column});
      }
    }
  }
  return packed;
}

Tensor padded_bias(const Tensor& bias, DType dtype, int64_t groups, int unit) {
  const int64_t columns = bias.size() / groups;
  Tensor padded(dtype, {groups, round_up(columns, unit)});
  ops::copy_strided(dtype, std::array{groups, columns}, bias.converted(dtype).data(), {{columns, 1}},
                    padded.data(), ops::Strided::dense(padded.shape()));
  return padded;
}

void write_bias(KernelWriter& writer, const ops::Product& product, int64_t groups, int unit) {
  const DType dtype = sum_type(writer.problem());
  writer.flag("kHasBias", product.has_bias);
  if (!product.has_bias) {
    writer.absent("bias", dtype);
    return;
  }
  writer.prepared("bias", dtype, [bias = writer.problem().inputs[2].constant.value(), dtype, groups, unit] {
    return padded_bias(bias, dtype, groups, unit);
  });
}

}  // namespace camshaft::cuda
