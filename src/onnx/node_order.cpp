#include "onnx/node_order.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"

namespace camshaft::onnx {
namespace {

using Names = std::vector<std::string_view>;
/// For each node, the nodes whose outputs it reads.
using Dependencies = std::vector<std::vector<size_t>>;

/// What a subgraph reads from the graphs around it.
Names captures(const GraphProto& graph) {
  std::unordered_set<std::string_view> own;
  Names names;
  for (const ValueInfo& input : graph.inputs) own.insert(input.name);
  for (const TensorProto& tensor : graph.initializers) own.insert(tensor.name);
  for (const ValueInfo& output : graph.outputs) names.push_back(output.name);
  for (const NodeProto& node : graph.nodes) {
    own.insert(node.outputs.begin(), node.outputs.end());
    std::ranges::copy(names_read(node), std::back_inserter(names));
  }
  std::erase_if(names, [&](std::string_view name) { return own.contains(name); });
  return names;
}

/// A node on the search path, with the number of its dependencies that have been visited.
struct Step {
  size_t node;
  size_t visited = 0;
};

Error cycle_through(const GraphProto& graph, std::span<const Step> path, size_t first) {
  constexpr size_t most_listed = 8;
  std::vector<std::string> names;
  for (auto step = std::ranges::find(path, first, &Step::node);
       step != path.end() && names.size() < most_listed; ++step)
    names.push_back(in_quotes(node_name(graph, step->node)));
  const bool whole = names.size() < most_listed;
  return model_error("the graph has a cycle: node {} depends on its own output", names[0])
      .detail(fmt::format("{} reads {}{}", join(names, " reads "), whole ? "" : "... ", names[0]));
}

std::vector<size_t> sorted(const GraphProto& graph, const Dependencies& dependencies) {
  enum class State : uint8_t { waiting, on_path, placed };
  std::vector<State> states(graph.nodes.size(), State::waiting);
  std::vector<size_t> order;
  std::vector<Step> path;
  const auto enter = [&](size_t node) {
    if (states[node] == State::on_path) throw cycle_through(graph, path, node);
    if (states[node] == State::placed) return;
    states[node] = State::on_path;
    path.push_back({node});
  };
  for (size_t root = 0; root < states.size(); ++root) {
    for (enter(root); !path.empty();) {
      auto& [node, visited] = path.back();
      if (visited < dependencies[node].size()) {
        enter(dependencies[node][visited++]);
      } else {
        states[node] = State::placed;
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace

Names names_read(const NodeProto& node) {
  Names names = node.inputs;
  std::erase(names, "");
  for (const Attribute& attribute : node.attributes) {
    for (const GraphProto& graph : attribute.graphs)
      std::ranges::copy(captures(graph), std::back_inserter(names));
  }
  return names;
}

std::string node_name(const GraphProto& graph, size_t index) {
  const NodeProto& node = graph.nodes[index];
  return node.name.empty() ? fmt::format("{}_{}", node.op_type, index) : std::string(node.name);
}

std::vector<size_t> node_order(const GraphProto& graph,
                               const std::function<bool(std::string_view)>& is_given) {
  const size_t count = graph.nodes.size();
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t node = 0; node < count; ++node) {
    for (const std::string_view name : graph.nodes[node].outputs) {
      if (name.empty() || makers.emplace(name, node).second) continue;
      throw model_error("tensor {} is made twice, by nodes {} and {}", in_quotes(name),
                        in_quotes(node_name(graph, makers[name])), in_quotes(node_name(graph, node)));
    }
  }

  Dependencies dependencies(count);
  for (size_t node = 0; node < count; ++node) {
    for (const std::string_view name : names_read(graph.nodes[node])) {
      if (const auto maker = makers.find(name); maker != makers.end()) {
        dependencies[node].push_back(maker->second);
      } else if (!is_given(name)) {
        throw model_error("node {} reads {}, which is not an input, an initializer or any node's output",
                          in_quotes(node_name(graph, node)), in_quotes(name));
      }
    }
  }

  std::vector<bool> needed(count);
  for (const ValueInfo& output : graph.outputs) {
    const auto maker = makers.find(output.name);
    if (maker != makers.end()) needed[maker->second] = true;
    require(maker != makers.end() || is_given(output.name), "no node makes output {}",
            in_quotes(output.name));
  }
  std::vector<size_t> order = sorted(graph, dependencies);
  for (size_t i = count; i-- > 0;) {
    if (!needed[order[i]]) continue;
    for (const size_t source : dependencies[order[i]]) needed[source] = true;
  }
  std::erase_if(order, [&](size_t node) { return !needed[node]; });
  return order;
}

std::vector<size_t> live_nodes(const GraphProto& graph) {
  std::unordered_set<std::string_view> given;
  for (const ValueInfo& input : graph.inputs) given.insert(input.name);
  for (const TensorProto& tensor : graph.initializers) given.insert(tensor.name);
  return node_order(graph, [&](std::string_view name) { return given.contains(name); });
}

std::vector<ValueInfo> true_inputs(const GraphProto& graph) {
  std::unordered_set<std::string_view> constants;
  for (const TensorProto& tensor : graph.initializers) constants.insert(tensor.name);
  std::vector<ValueInfo> inputs = graph.inputs;
  std::erase_if(inputs, [&](const ValueInfo& input) { return constants.contains(input.name); });
  return inputs;
}

}  // namespace camshaft::onnx
