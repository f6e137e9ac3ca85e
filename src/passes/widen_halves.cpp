#include <algorithm>
#include <ranges>

#include "ops/product_of.h"
#include "ops/views.h"
#include "passes/products.h"
#include "passes/rules.h"
#include "passes/storage.h"

namespace camshaft::passes {
namespace {

/// By value id: whether its type is promised to the caller or to a primitive without a nest, or it shares its
/// memory with such a value.
std::vector<bool> find_fixed_types(const Graph& graph) {
  std::vector<bool> fixed(graph.value_count());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const Value& value = *node.output();
    const auto fixes = [&](const Node* user) {
      const bool shares = ops::is_view(user->op) || user->op.is<ops::Concat>();
      return shares ? static_cast<bool>(fixed[user->output()->id]) : !user->op.has_nest();
    };
    fixed[value.id] = value.output_uses > 0 || !node.op.has_nest() || std::ranges::any_of(value.users, fixes);
  }
  return fixed;
}

}  // namespace

void widen_halves(Graph& graph, const Scheme& scheme) {
  const std::vector<bool> fixed = find_fixed_types(graph);
  for (Node& node : graph.nodes()) {
    const LayerPrecision* entry = scheme.override_of(node);
    const bool widens = !scheme.has_fp16 || (entry != nullptr && entry->precision == Precision::fp32);
    const ops::Product* product = ops::product_of(node.op);
    if (widens && product != nullptr && is_half(product->operands)) {
      ops::Product wide = *product;
      wide.operands = DType::f32;
      node.op = with_product(node.op, wide);
    }
    Value& value = *node.output();
    if (ops::is_view(node.op)) {
      value.type.dtype = node.inputs[0]->dtype();
    } else if (widens && is_half(value.dtype()) && !fixed[value.id]) {
      value.type.dtype = DType::f32;
      node.op = storing(node.op, DType::f32);
    }
  }
}

}  // namespace camshaft::passes
