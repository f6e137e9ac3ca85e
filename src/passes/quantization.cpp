#include "passes/quantization.h"

#include <algorithm>

#include "ops/map.h"
#include "ops/product_of.h"
#include "passes/codes.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

bool is_conversion(const Node& node) { return node.op.is<ops::Quantize, ops::Dequantize>(); }

/// A conversion becomes a Map, or a constant.
Value* spell_conversion(const Site& site) {
  Node& node = site.node();
  if (!is_conversion(node)) return nullptr;
  if (std::ranges::all_of(node.inputs, [](const Value* input) { return input->constant.has_value(); }))
    return ops::Builder(site.graph(), node.origins, &node).add(node.op, node.inputs);
  ops::Operands in;
  const Expr body = loaded_through(in, node.nest().body, node);
  return site.replacement(ops::Map{site.output()->type, body}, in.values());
}

/// FP8 conversions become Maps at once, so that each pair fuses into one rounding of a float.
Value* give_up_fp8(const Site& site) {
  Node& node = site.node();
  if (!is_conversion(node)) return nullptr;
  const Value* codes = node.op.is<ops::Quantize>() ? site.output() : node.inputs[0];
  return is_float(codes->dtype()) ? spell_conversion(site) : nullptr;
}

void note_lack_of_fp8(Graph& graph) {
  std::vector<bool> is_fp8(graph.value_count());
  for (Node& node : graph.nodes()) {
    const auto was_fp8 = [&](size_t slot) -> bool {
      return slot < node.inputs.size() && is_fp8[node.inputs[slot]->id];
    };
    if (ops::product_of(node.op) == nullptr) {
      is_fp8[node.output()->id] =
          node.op.is<ops::Dequantize>() ? is_float(node.inputs[0]->dtype()) : was_fp8(0);
    } else if (was_fp8(0) && was_fp8(1)) {
      node.note = "not in 8 bits: this device has no FP8 arithmetic";
    }
  }
}

}  // namespace

void lower_quantization(Graph& graph, bool has_fp8, const Reporter& reporter) {
  if (std::ranges::none_of(graph.nodes(), is_conversion)) return;
  if (!has_fp8) {
    note_lack_of_fp8(graph);
    apply_rules(graph, std::array{give_up_fp8}, reporter);
  }
  choose_signedness(graph);
  apply_rules(
      graph, std::array{drop_identity, compose_views, cancel_requantization, sink_dequantize, hoist_quantize},
      reporter);
  merge_equal_nodes(graph);
  apply_rules(graph, std::array{multiply_codes, pool_codes, inline_dequantize}, reporter);
  apply_rules(graph, std::array{spell_conversion}, reporter);
}

}  // namespace camshaft::passes
