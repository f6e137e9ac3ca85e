// An exporter spells "no padding" as a mask of zeros, which would cost a load for every score.
#include "ir/queries.h"
#include "ops/attention.h"
#include "passes/fusion.h"
#include "passes/rules.h"

namespace camshaft::passes {

Value* drop_even_mask(const Site& site) {
  const Node& node = site.node();
  const auto* attention = node.op.as<ops::Attention>();
  if (attention == nullptr) return nullptr;
  ops::Attention simpler = *attention;
  simpler.score = rewrite(attention->score, [&](const Expr& load) {
    if (load.kind() != Expr::Kind::load) return load;
    const Value* mask = node.inputs[load.slot()];
    const std::optional<Scalar> element = mask->constant ? repeated_element(*mask->constant) : std::nullopt;
    return element && inside(load.operands(), mask->shape()) == Expr::literal(true) ? Expr::literal(*element)
                                                                                    : load;
  });
  return simpler.score == attention->score ? nullptr : Fusion(node).finish(site, simpler, node);
}

}  // namespace camshaft::passes
