// The gate of a squeeze-and-excitation block, or the normalisation in front of a dense block's layer, then
// costs no trip through memory. Only one tactic takes a prologue, so this is for layers that wait for memory
// whichever tactic runs them: those with many pixels, and few filters.
#include <algorithm>

#include "ops/conv.h"
#include "ops/map.h"
#include "passes/fusion.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

bool waits_for_memory(const Site& site) {
  constexpr int64_t most_filters = 128;
  constexpr int64_t fewest_channels = 8;
  constexpr int64_t most_channels = 512;
  constexpr double fewest_pixels = 1 << 14;
  const Shape& shape = site.output()->shape();
  const Dim& channels = site.node().inputs[0]->shape()[1];
  return proven_at_most(shape[1], most_filters) && proven_at_most(fewest_channels, channels) &&
         proven_at_most(channels, most_channels) &&
         site.count(Shape{shape[0], shape[2], shape[3]}) >= fewest_pixels;
}

/// The picture that `map` changes element by element, if all else that it loads is the same for each pixel.
Value* picture_behind(const Node& map) {
  constexpr size_t most_loads = 4;
  const auto picture = std::ranges::find_if(map.inputs, [&](const Value* input) {
    return !input->constant && input->dtype() == DType::f16 && reads_in_place(map, input);
  });
  if (picture == map.inputs.end()) return nullptr;
  std::vector<Expr> others = post_order(map.op.as<ops::Map>()->body);
  std::erase_if(others, [&](const Expr& expr) {
    return expr.kind() != Expr::Kind::load || map.inputs[expr.slot()] == *picture;
  });
  const auto ignores_pixel = [](const Expr& load) {
    return load.plain_indices() && load.index_mask() >> 2 == 0;
  };
  return others.size() <= most_loads && std::ranges::all_of(others, ignores_pixel) ? *picture : nullptr;
}

}  // namespace

Value* attach_prologue(const Site& site) {
  const Node& node = site.node();
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || !conv->is_pointwise() || conv->window.size() != 2 ||
      conv->product.operands != DType::f16)
    return nullptr;
  const auto is_constant = [](const Value* input) { return input->constant.has_value(); };
  const Value* factor = node.inputs[0];
  const auto* map = made_by<ops::Map>(factor);
  if (map == nullptr || map->body.type() != DType::f32 || factor->users.size() != 1 ||
      factor->output_uses > 0 ||
      !std::all_of(node.inputs.begin() + 1, node.inputs.begin() + conv->product.own_inputs(), is_constant) ||
      !waits_for_memory(site))
    return nullptr;
  Value* const picture = picture_behind(*factor->producer);
  if (picture == nullptr) return nullptr;

  Node parts = {.op = node.op, .inputs = node.inputs};
  parts.inputs[0] = picture;
  Fusion fusion(parts);
  const Indices loops = counters(node.nest().extents());
  const Expr element = fusion.replace_loads(fusion.adopt(map->body, *factor->producer), picture,
                                            [](const Expr& /*load*/) { return Expr::result(); });
  ops::Conv fused = *conv;
  fused.prologue = element.at(Indices{loops[0], loops.back(), loops[2], loops[3]});
  return fusion.finish(site, fused, *factor->producer);
}

}  // namespace camshaft::passes
