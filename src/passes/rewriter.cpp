#include "passes/rewriter.h"

#include <algorithm>

#include "base/error.h"
#include "ir/origins.h"

namespace camshaft::passes {
namespace {

bool is_unread(const Value& value) { return value.users.empty() && value.output_uses == 0; }

void erase_upstream(Graph& graph, Node& last) {
  std::vector<Value*> suspects = {last.output()};
  while (!suspects.empty()) {
    const Value* value = suspects.back();
    suspects.pop_back();
    if (value->producer == nullptr || !is_unread(*value)) continue;
    suspects.insert(suspects.end(), value->producer->inputs.begin(), value->producer->inputs.end());
    graph.erase(*value->producer);
  }
}

Value* first_offer(const Site& site, std::span<const Rule> rules) {
  for (const Rule rule : rules) {
    if (Value* value = rule(site)) return value;
  }
  return nullptr;
}

/// Puts `value` in the place of `node`, whose origins are already accounted for.
void substitute(Graph& graph, Node& node, Value* value) {
  ensure(value->type == node.output()->type, "{} was offered for {}", value->type, node.output()->type);
  graph.replace_uses(node.output(), value);
  erase_upstream(graph, node);
}

}  // namespace

double Site::count(std::span<const Dim> shape) const {
  double elements = 1;
  for (const Dim& size : shape) elements *= static_cast<double>(std::max<int64_t>(size.evaluate(sizes_), 1));
  return elements;
}

Value* Site::add(Op op, std::vector<Value*> inputs, std::span<const Node* const> stands_for) const {
  std::vector<std::string> origins;
  for (const Node* node : stands_for) add_origins(origins, node->origins);
  Value* value = graph_.add(std::move(op), std::move(inputs), std::move(origins), &node_);
  const auto noted = std::ranges::find_if(stands_for, [](const Node* node) { return !node->note.empty(); });
  if (noted != stands_for.end()) value->producer->note = (*noted)->note;
  return value;
}

Value* Site::replacement(Op op, std::vector<Value*> inputs, const Node* absorbed) const {
  const std::array<const Node*, 2> both = {absorbed, &node_};
  Value* value = add(std::move(op), std::move(inputs), std::span(both).last(absorbed != nullptr ? 2 : 1));
  value->type.dtype = output()->dtype();
  return value;
}

void replace_node(Graph& graph, Node& node, Value* value) {
  if (value->producer != nullptr) add_origins(value->producer->origins, node.origins);
  substitute(graph, node, value);
}

void apply_rules(Graph& graph, std::span<const Rule> rules, const Reporter& reporter) {
  graph.sweep();
  const Sizes sizes = typical_sizes(graph.signature());
  std::list<Node>& nodes = graph.nodes();
  const size_t total = nodes.size();
  size_t visits = 0;
  for (auto next = nodes.begin(); next != nodes.end();) {
    reporter.progress("optimising", std::min(visits++, total), total);
    Node& node = *next++;
    if (node.op.is<Measure>()) continue;
    const auto previous = node.position == nodes.begin() ? nodes.end() : std::prev(node.position);
    Value* value = first_offer({graph, node, sizes}, rules);
    if (value == nullptr) continue;

    const auto first_added = previous == nodes.end() ? nodes.begin() : std::next(previous);
    if (first_added == node.position) {
      replace_node(graph, node, value);
    } else {
      next = first_added;
      substitute(graph, node, value);
    }
  }
}

Sizes typical_sizes(const Signature& signature) {
  constexpr int64_t several = 8;
  Sizes sizes;
  for (const Symbol& symbol : signature.symbols)
    sizes.push_back(std::max(symbol.usual, std::min(several, symbol.range.most)));
  return sizes;
}

}  // namespace camshaft::passes
