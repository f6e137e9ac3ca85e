#include "ops/roi_align.h"

#include "cuda/tactics/tactics.h"
#include "cuda/tactics/views.h"

namespace camshaft::cuda {
namespace {

constexpr int roi_threads = 256;

/// How kernels/roi_means.cuh would share out a problem.
struct RoiTile {
  int64_t lanes = 0;
  int64_t channels = 0;
  std::array<int64_t, 2> taps = {};  // The most pixels that a bin reads along each axis.
  int64_t shared_bytes = 0;

  /// Empty if that kernel cannot take the problem.
  static std::optional<RoiTile> of(const Problem& problem) {
    constexpr int64_t line_bytes = 128;
    constexpr int64_t usual_bytes = 16 << 10;  // More would take the cache that the pixels are read through.
    constexpr int64_t most_bytes = 48 << 10;
    constexpr int64_t bytes_per_tap = 16;
    const ops::RoiAlign& op = *problem.op.as<ops::RoiAlign>();
    const Operand& x = problem.inputs[ops::RoiAlign::x];
    if (!op.averages || arithmetic_type(x.dtype()) != DType::f32 || !x.has_aligned_runs(1) ||
        std::ranges::max(op.bins) > most_bytes)
      return std::nullopt;

    const auto element_bytes = static_cast<int64_t>(size_of(x.dtype()));
    const int64_t line = line_bytes / element_bytes;
    const int64_t bytes_per_line =
        line * op.bins[0] * op.bins[1] * static_cast<int64_t>(size_of(problem.output.dtype()));
    const int64_t lines = std::max<int64_t>(
        std::min(usual_bytes / bytes_per_line, problem.at_usual(ceil_div(x.shape()[1], line))), 1);
    RoiTile tile = {plan::buffer_alignment / element_bytes, lines * line, {}, lines * bytes_per_line};
    for (int axis = 0; axis < 2; ++axis) {
      tile.taps[axis] = op.samples > 0 ? 2 * op.samples : x.shape()[2 + axis].range().most;
      tile.taps[axis] = std::clamp<int64_t>(tile.taps[axis], 1, most_bytes);
      tile.shared_bytes += op.bins[axis] * (tile.taps[axis] + 1) * bytes_per_tap;
    }
    return tile.shared_bytes <= most_bytes ? std::optional(tile) : std::nullopt;
  }
};

/// Whether each region's channels fill whole vectors, one after the other.
bool has_dense_regions(const Operand& output) {
  const int64_t region_bytes = product(std::span(output.shape()).subspan(1)).known_factor() *
                               static_cast<int64_t>(size_of(output.dtype()));
  return output.is_dense_in(identity_permutation(output.rank())) &&
         output.alignment >= plan::buffer_alignment && region_bytes % plan::buffer_alignment == 0;
}

Kernel write_roi_means(const Problem& problem, const RoiTile& tile) {
  const ops::RoiAlign& op = *problem.op.as<ops::RoiAlign>();
  const Shape& x = problem.inputs[ops::RoiAlign::x].shape();
  const Dim parts = ceil_div(x[1], tile.channels);
  KernelWriter writer(problem, "roi_means");
  write_views(writer, {"x", "regions", "pictures"});
  writer.type("Real", "f32");
  writer.type("Stored", name_of(problem.output.dtype()));
  writer.constant("kSamples", op.samples);
  writer.constant("kRows", op.bins[0]);
  writer.constant("kColumns", op.bins[1]);
  writer.constant("kRowTaps", tile.taps[0]);
  writer.constant("kColumnTaps", tile.taps[1]);
  writer.constant("kLanes", tile.lanes);
  writer.constant("kChannels", tile.channels);
  writer.flag("kHasWholeRuns", x[1].known_factor() % tile.lanes == 0);
  writer.flag("kStoresVectors", has_dense_regions(problem.output));
  writer.flag("kStoresPixels", problem.output.strides[1] == 1);
  for (int axis = 0; const char* name : {"batch", "channels", "height", "width"})
    writer.wide_size(name, x[axis++]);
  writer.size("parts", parts);
  return std::move(writer).finish(problem.output.shape()[0] * parts, roi_threads,
                                  static_cast<int>(tile.shared_bytes));
}

Kernel write_roi_align(const Problem& problem, const Target& target) {
  if (const std::optional<RoiTile> tile = RoiTile::of(problem)) return write_roi_means(problem, *tile);
  const ops::RoiAlign& op = *problem.op.as<ops::RoiAlign>();
  const Operand& x = problem.inputs[ops::RoiAlign::x];
  KernelWriter writer(problem, "roi_align");
  write_views(writer, {"x", "regions", "pictures"});
  writer.type("Real", name_of(arithmetic_type(x.dtype())));
  writer.type("Stored", name_of(problem.output.dtype()));
  writer.constant("kSamples", op.samples);
  writer.flag("kAverages", op.averages);
  writer.flag("kChannelsLast", x.strides[1] == 1);
  for (int axis = 0; const char* name : {"batch", "channels", "height", "width"})
    writer.wide_size(name, x.shape()[axis++]);
  writer.wide_size("count", problem.output.shape()[0]);
  writer.wide_size("rows", op.bins[0]);
  writer.wide_size("columns", op.bins[1]);
  return std::move(writer).finish(
      looping_blocks(ceil_div(product(problem.output.shape()), roi_threads), roi_threads, problem, target),
      roi_threads);
}

}  // namespace

Offers offer_roi_align(const Problem& problem, const Target& target) {
  return problem.op.is<ops::RoiAlign>() ? sole_offer(problem, target, write_roi_align) : Offers();
}

}  // namespace camshaft::cuda
