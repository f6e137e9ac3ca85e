#include "ops/conv.h"
#include "ops/map.h"
#include "passes/fusion.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

/// `dense` with the phases that would give it an output of this shape, if there are any.
std::optional<ops::Conv> with_phases_for(const Shape& shape, const Node& dense) {
  constexpr int64_t most_phases = 16;
  const Shape& own = dense.output()->shape();
  ops::Conv conv = *dense.op.as<ops::Conv>();
  if (conv.groups != 1 || !conv.phases.empty() || own.size() != shape.size() || own[0] != shape[0])
    return std::nullopt;
  for (size_t axis = 2; axis < own.size(); ++axis) {
    int64_t phases = 1;
    while (phases < most_phases && own[axis] * phases != shape[axis]) ++phases;
    if (own[axis] * phases != shape[axis] || (phases > 1 && conv.window[axis - 2].stride > 1))
      return std::nullopt;
    conv.phases.emplace_back(phases);
  }
  return product(conv.phases) != 1 && own[1] == shape[1] * product(conv.phases) ? std::optional(conv)
                                                                                : std::nullopt;
}

Value* interleave(const Site& site, const Node& dense) {
  const Node& map = site.node();
  const Value* sums = dense.output();
  const Shape& shape = site.output()->shape();
  std::optional<ops::Conv> conv = with_phases_for(shape, dense);
  if (!conv) return nullptr;
  const Indices origins = conv->origins_of(shape);
  const std::vector<Expr> loads = loads_of(sums, map);
  if (loads.size() != 1 || loads[0].plain_indices() != origins) return nullptr;

  Fusion fusion(dense);
  Expr ending = as_stored(conv->product.epilogue.at(origins), sums->dtype());
  conv->product.epilogue = fusion.replace_loads(fusion.adopt(map.op.as<ops::Map>()->body, map), sums,
                                                [&](const Expr& /*load*/) { return ending; });
  return fusion.finish(site, *conv, dense);
}

}  // namespace

Value* interleave_phases(const Site& site) {
  // A thread stores up to this many neighbouring filters at once, so they must not straddle two pixels.
  constexpr int64_t vector_bytes = 16;
  const Value* output = site.output();
  if (!site.node().op.is<ops::Map>() || output->rank() < 3 || !output->shape()[1].is_constant() ||
      output->shape()[1] * static_cast<int64_t>(size_of(output->dtype())) % vector_bytes != 0)
    return nullptr;
  for (const Value* input : site.node().inputs) {
    if (made_by<ops::Conv>(input) == nullptr || input->only_user() == nullptr) continue;
    if (Value* fused = interleave(site, *input->producer)) return fused;
  }
  return nullptr;
}

}  // namespace camshaft::passes
