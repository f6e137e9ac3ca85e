// A step can read its rows in any order for nothing, where writing them in this one would take a copy.
#include "ops/map.h"
#include "ops/reduce.h"
#include "passes/fusion.h"
#include "passes/rules.h"
#include "passes/view_chain.h"

namespace camshaft::passes {

Value* make_shuffled_rows(const Site& site) {
  const std::optional<ViewChain> chain =
      shuffles_rows(site.node()) ? ViewChain::ending_with(site.output()) : std::nullopt;
  if (!chain || !chain->maker->op.is<ops::Map, ops::Reduce>()) return nullptr;
  const Node& maker = *chain->maker;
  const Shape& shape = site.output()->shape();
  const int last = site.output()->rank() - 1;
  const auto follows_row = [&](const Dim& index) { return (index.index_mask() >> last & 1) != 0; };
  if (chain->at.empty() || maker.output()->shape().back() != shape.back() ||
      chain->at.back() != counters(shape).back() ||
      std::any_of(chain->at.begin(), chain->at.end() - 1, follows_row))
    return nullptr;

  Op op = maker.op;
  if (const auto* map = op.as<ops::Map>()) {
    op = ops::Map{{map->type.dtype, shape}, map->body};
  } else {
    ops::Reduce reduce = *op.as<ops::Reduce>();
    if (!reduce.loops.window.empty() || reduce.loops.across != std::vector{maker.output()->rank() - 1})
      return nullptr;
    reduce.loops.shape = shape;
    reduce.loops.across = {last};
    op = reduce;
  }
  const Node absorbed = {
      .op = maker.op, .inputs = maker.inputs, .origins = chain->origins, .note = maker.note};
  return Fusion(maker).finish(site, op.with_expressions([&](const Expr& root) { return root.at(chain->at); }),
                              absorbed);
}

}  // namespace camshaft::passes
