#include "cuda/tactics/sliding.h"

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/tactics/packing.h"
#include "ir/saturation.h"
#include "ops/strided.h"

namespace camshaft::cuda {
namespace {

/// `[tap][channel]`, with the channels padded to whole runs.
Tensor pack_taps(const Sliding& sliding, int lanes) {
  const Tensor weights = sliding.problem->inputs[1].constant.value().converted(sliding.weight_type());
  const int64_t channels = weights.shape()[0];
  const int64_t taps = sliding.plane.taps();
  Tensor packed(weights.dtype(), {taps, round_up(channels, lanes)});
  ops::copy_strided(weights.dtype(), std::array{taps, channels}, weights.data(), {{1, taps}}, packed.data(),
                    ops::Strided::dense(packed.shape()));
  return packed;
}

}  // namespace

Scalar Sliding::neutral() const {
  if (!pads_with_a_limit()) return identity_of(reduction, arithmetic_type(input().dtype()));
  const auto [least, most] = limits_of(input().dtype());
  return cast(reduction == Reduction::max ? least : most, input().dtype());
}

int64_t SlidingTile::line_registers(const Sliding& sliding) const {
  return span_x(sliding.plane) * ceil_div(lanes * static_cast<int64_t>(size_of(sliding.input().dtype())), 4);
}

// A tile of one pixel is for speed at any price in registers, and loads its whole window at once.
int64_t SlidingTile::lines_ahead(const Sliding& sliding) const {
  const int64_t all = span_y(sliding.plane) - 1;
  return height * width == 1
             ? all
             : std::min(std::max<int64_t>(line_allowance / line_registers(sliding) - 1, 1), all);
}

double SlidingTile::instructions(const Sliding& sliding) const {
  const Plane& plane = sliding.plane;
  const int64_t loads = span_y(plane) * span_x(plane) + (sliding.product ? plane.taps() : 0);
  return static_cast<double>(operations(plane) + loads * (lanes + 4) +
                             int64_t{height} * width * (4 * lanes + 4) + 60);
}

// Weights that serve several lines are widened once, and stay so.
int64_t SlidingTile::registers(const Sliding& sliding) const {
  const Plane& plane = sliding.plane;
  const int64_t line = line_registers(sliding);
  const int64_t tap = height > 1 ? lanes : line / span_x(plane);
  const int64_t weight = sliding.product ? tap : 0;
  const int64_t open_lines = std::min<int64_t>(height, ceil_div(plane.y.span(), plane.y.stride));
  return (slides ? plane.taps() * weight + (lines_ahead(sliding) + 1) * line : plane.x.size * weight + line) +
         (open_lines * width + 2) * lanes + sliding.loads.table_registers(lanes);
}

std::string SlidingTile::str() const {
  return fmt::format("{}x{} lanes {}{}", height, width, lanes, slides ? "" : " looped");
}

void SlidingTile::write(KernelWriter& writer, const Sliding& sliding) const {
  const DType dtype = sliding.weight_type();
  writer.type("Element", name_of(sliding.input().dtype()));
  writer.type("Weight", name_of(dtype));
  writer.constant("kTileY", height);
  writer.constant("kTileX", width);
  writer.flag("kSlides", slides);
  writer.constant("kLinesAhead", lines_ahead(sliding));
  sliding.plane.write(writer);
  writer.size("channels", sliding.channels());
  writer.size("runs", ceil_div(sliding.channels(), lanes));

  writer.flag("kWeighted", sliding.product.has_value());
  if (sliding.product) {
    writer.prepared("weights", dtype, [sliding, lanes = lanes] { return pack_taps(sliding, lanes); });
  } else {
    writer.absent("weights", dtype);
  }
  write_bias(writer, sliding.product.value_or(ops::Product()), 1, lanes);
  writer.append(
      fmt::format("__forceinline__ Sum neutral() {{ return {}; }}\n"
                  "__forceinline__ Sum pool(Sum a, Sum b) {{ return fn::{}(a, b); }}\n",
                  print_literal(sliding.neutral()), name_of(combiner_of(sliding.reduction))));
  write_epilogue(writer, sliding.epilogue, OutputSpace::of_pixels(sliding.problem->output.shape()), lanes,
                 lanes);
}

}  // namespace camshaft::cuda
