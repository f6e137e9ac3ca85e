#include <algorithm>

#include "ops/builder.h"
#include "ops/quantize.h"
#include "passes/rules.h"

namespace camshaft::passes {

Value* fold_constants(const Site& site) {
  Node& node = site.node();
  // A product may yet take the codes.
  if (node.op.is<ops::Dequantize>()) return nullptr;
  if (!std::ranges::all_of(node.inputs, [](const Value* input) { return input->constant.has_value(); }))
    return nullptr;
  ops::Builder builder(site.graph(), {}, &node);
  Value* result = builder.add(node.op, node.inputs);
  if (result->constant) return builder.cast(result, site.output()->dtype());
  // It depends on an open size, or is too large to keep.
  site.graph().erase(*result->producer);
  return nullptr;
}

}  // namespace camshaft::passes
