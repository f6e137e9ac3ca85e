#include "engine/node_names.h"

#include <algorithm>

#include "base/spelling.h"
#include "flow/variants.h"
#include "ops/product_of.h"
#include "passes/scheme.h"

namespace camshaft::engine {
namespace {

std::string names_like(std::string pattern, const std::set<std::string>& names) {
  constexpr size_t most_shown = 3;
  std::erase(pattern, '*');
  std::set<std::tuple<size_t, size_t, std::string>> ranked;
  for (const std::string& name : names) ranked.emplace(edits_to_find(pattern, name), name.size(), name);
  std::vector<std::string> shown;
  for (auto next = ranked.begin(); next != ranked.end() && shown.size() < most_shown; ++next)
    shown.push_back(in_quotes(std::get<std::string>(*next)));
  return join(shown, ", ");
}

}  // namespace

NodeNames NodeNames::of(onnx::Imported& model) {
  NodeNames names;
  const auto add = [&](const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      names.all.insert(node.origins.begin(), node.origins.end());
      if (ops::product_of(node.op) != nullptr)
        names.products.insert(node.origins.begin(), node.origins.end());
    }
  };
  add(model.graph);
  if (!model.program) return names;
  const flow::Parts parts = flow::parts_of(*model.program);
  for (const flow::Segment* segment : parts.segments) add(segment->graph);
  names.is_complete = std::ranges::all_of(parts.deferred, &flow::Variants::is_complete);
  return names;
}

void NodeNames::check(std::span<const LayerPrecision> overrides, const Reporter& reporter) const {
  for (const LayerPrecision& entry : overrides) {
    const auto matches = [&](const std::string& name) {
      return passes::matches_pattern(entry.pattern, name);
    };
    if (std::ranges::any_of(all, matches)) continue;
    const std::string fault =
        fmt::format("the layer precision {} matches no node that computes", in_quotes(entry.pattern));
    if (is_complete) {
      throw argument_error("{}", fault)
          .hint(fmt::format("a pattern covers a whole name, with * for any text; the nearest names are {}",
                            names_like(entry.pattern, all)));
    }
    reporter.warn("{}, unless in the part that is compiled when it runs", fault);
  }
}

}  // namespace camshaft::engine
