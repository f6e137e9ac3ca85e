#include <algorithm>

#include "ops/product_of.h"
#include "ops/reduce.h"
#include "passes/products.h"
#include "passes/rules.h"

namespace camshaft::passes {

Value* reduce_thin_product(const Site& site) {
  constexpr int64_t most_columns = 2;
  const Node& node = site.node();
  if (ops::product_of(node.op) == nullptr || multiplies_codes(node) ||
      !proven_at_most(site.output()->shape()[column_axis(node)], most_columns))
    return nullptr;
  // Overlapping windows read each element many times, which a convolution's tiles do better.
  const auto* conv = node.op.as<ops::Conv>();
  if (conv != nullptr && !std::ranges::all_of(conv->window, &ops::WindowAxis::is_pointwise)) return nullptr;
  return site.replacement(ops::Reduce{site.output()->dtype(), node.nest()}, node.inputs);
}

}  // namespace camshaft::passes
