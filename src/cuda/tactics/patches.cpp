#include "cuda/tactics/patches.h"

#include "ops/conv.h"

namespace camshaft::cuda {
namespace {

constexpr int most_patch_taps = 49;  // A kernel spells out each.
constexpr int widest_window = 25;

std::optional<plan::Decline> objection_to_patches(const Gemm& gemm) {
  const Plane& plane = gemm.plane;
  if (plane.taps() > most_patch_taps)
    return decline("has {} taps, and takes at most {}", plane.taps(), most_patch_taps);
  for (const ops::WindowAxis& axis : {plane.y, plane.x}) {
    if (axis.stride > 2) return decline("has a stride of {}, and takes at most 2", axis.stride);
    if (axis.span() > widest_window) return decline("its window is wider than {}", widest_window);
    if (axis.span() < axis.stride) return decline("skips some of its input");
  }
  // There may be a tile for each pixel of a narrow picture.
  if (!can_count_to(*gemm.problem,
                    gemm.tile_count({.rows = 4 * strip_width, .columns = 16, .width = strip_width})))
    return decline("has more tiles than 32 bits can count");
  return std::nullopt;
}

}  // namespace

int best_width(const Gemm& gemm, int rows, int strips) {
  std::vector<std::tuple<int64_t, int, int>> choices;
  for (int across = 1; across <= strips; ++across) {
    const Tile tile = {.rows = rows, .width = across * strip_width};
    if (strips % across == 0)
      choices.emplace_back(gemm.usual(gemm.row_tiles(tile)), Patch(tile, gemm.plane).pixels(), tile.width);
  }
  return std::get<2>(std::ranges::min(choices));
}

void write_rectangles(KernelWriter& writer, const Gemm& gemm, const Tile& tile) {
  writer.constant("kStripsAcross", tile.width / strip_width);
  writer.size("tiles_y", ceil_div(gemm.plane.out_height, tile.rows / tile.width));
  writer.size("tiles_x", ceil_div(gemm.plane.out_width, tile.width));
}

Offers offer_for_patches(const Problem& problem, const std::string& objection,
                         const std::function<Offers(const Gemm&)>& offer) {
  const auto* conv = problem.op.as<ops::Conv>();
  if (conv == nullptr || conv->window.size() != 2 || product(ops::taps_of(conv->window)) == 1) return {};
  return offer_for_gemm(problem, objection, [&](const Gemm& gemm) -> Offers {
    if (auto refusal = objection_to_patches(gemm)) return *refusal;
    return offer(gemm);
  });
}

}  // namespace camshaft::cuda
