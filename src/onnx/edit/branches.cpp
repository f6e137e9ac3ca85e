#include "onnx/edit/branches.h"

#include <algorithm>
#include <set>

#include "onnx/edit/encoding.h"
#include "onnx/edit/fields.h"
#include "onnx/edit/renaming.h"
#include "onnx/wire.h"

namespace camshaft::onnx {
namespace {

/// Null unless the node has such a branch, and it fits.
const Attribute* branch_of(const NodeProto& node, bool condition) {
  const auto found =
      std::ranges::find(node.attributes, condition ? "then_branch" : "else_branch", &Attribute::name);
  const bool fits = found != node.attributes.end() && found->graphs.size() == 1 &&
                    found->graphs[0].outputs.size() == node.outputs.size();
  return fits ? &*found : nullptr;
}

std::set<std::string_view> names_defined_in(const GraphProto& graph) {
  std::set<std::string_view> names;
  for (const ValueInfo& input : graph.inputs) names.insert(input.name);
  for (const TensorProto& tensor : graph.initializers) names.insert(tensor.name);
  for (const NodeProto& node : graph.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  names.erase("");
  return names;
}

/// Writes branches into the main graph.
class BranchMover {
 public:
  BranchMover(const GraphProto& main, Encoded& result) : result_(result) {
    count_definitions(main);
    for (const NodeProto& node : main.nodes) node_names_.emplace(node.name);
  }

  void add(const NodeProto& node, const Attribute& attribute) {
    constexpr uint32_t subgraph_field = 6;
    const GraphProto& branch = attribute.graphs[0];
    std::set<std::string_view> own = names_defined_in(branch);
    NewNames names;
    for (const std::string_view name : own) names[name] = unshared(name);
    // A subgraph inside the branch may use these too, and must not hide them.
    for (const std::string_view name : node.outputs) {
      if (!name.empty()) names.try_emplace(name, unshared(name));
    }
    std::vector<size_t> copied;
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      if (node.outputs[k].empty()) continue;
      if (own.erase(branch.outputs[k].name) > 0) {
        names[branch.outputs[k].name] = node.outputs[k];
      } else {
        copied.push_back(k);
      }
    }
    add_contents(with_tensors_renamed(last_field(attribute.message, subgraph_field), names), node);
    for (const size_t k : copied) {
      const std::string_view source = branch.outputs[k].name;
      add_identity(names.contains(source) ? names[source] : source, node.outputs[k]);
    }
  }

 private:
  void count_definitions(const GraphProto& graph) {
    for (const std::string_view name : names_defined_in(graph)) ++definitions_[std::string(name)];
    for (const NodeProto& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes) {
        for (const GraphProto& inner : attribute.graphs) count_definitions(inner);
      }
    }
  }

  std::string unshared(std::string_view tensor) {
    std::string name(tensor);
    if (definitions_.at(name) == 1) return name;
    while (!definitions_.emplace(name, 1).second) name += '_';
    return name;
  }

  void add_contents(std::string_view branch, const NodeProto& node) {
    each_whole_field(branch, [&](const Field& field, std::string_view whole) {
      switch (field.number()) {
        case node_field: add_node(field.bytes()); break;
        case initializer_field:
        case sparse_initializer_field: result_.verbatim(whole); break;
        case value_info_field:
          if (std::ranges::count(node.outputs, last_field(field.bytes(), value_name_field)) == 0)
            result_.verbatim(whole);
          break;
        default: break;
      }
    });
  }

  void add_node(std::string_view message) {
    Encoded node = without_fields(message, {node_name_field});
    if (std::string name(last_field(message, node_name_field)); !name.empty()) {
      while (!node_names_.insert(name).second) name += '_';
      node.bytes(node_name_field, name);
    }
    result_.bytes(node_field, node.str());
  }

  void add_identity(std::string_view from, std::string_view to) {
    Encoded node;
    node.bytes(node_input_field, from).bytes(node_output_field, to).bytes(op_type_field, "Identity");
    result_.bytes(node_field, node.str());
  }

  Encoded& result_;
  std::map<std::string, int> definitions_;  // How many graphs have a tensor of each name.
  std::set<std::string> node_names_;
};

}  // namespace

bool is_if(const NodeProto& node) {
  return node.op_type == "If" && (node.domain.empty() || node.domain == "ai.onnx") && node.inputs.size() == 1;
}

Conditions known_conditions(const GraphProto& graph, const Survey& survey) {
  Conditions conditions;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const NodeProto& node = graph.nodes[index];
    const auto found = is_if(node) ? survey.constants.find(node.inputs[0]) : survey.constants.end();
    if (found == survey.constants.end() || found->second.size() != 1) continue;
    const bool condition = found->second.converted(DType::i64).values<int64_t>()[0] != 0;
    if (branch_of(node, condition) != nullptr) conditions[index] = condition;
  }
  return conditions;
}

Source with_branches_taken(const Source& source, const Conditions& conditions) {
  const std::string_view bytes = source.model.text();
  const GraphProto graph = parse_model(bytes).graph;
  Encoded result;
  BranchMover mover(graph, result);
  size_t index = 0;
  each_whole_field(last_field(bytes, graph_field), [&](const Field& field, std::string_view whole) {
    const auto known = field.number() == node_field ? conditions.find(index++) : conditions.end();
    if (known == conditions.end()) {
      result.verbatim(whole);
    } else {
      const NodeProto& node = graph.nodes[known->first];
      mover.add(node, *branch_of(node, known->second));
    }
  });
  Encoded model = without_fields(bytes, {graph_field});
  model.bytes(graph_field, result.str());
  return {source.name, blob_of(std::move(model).str()), source.external_files};
}

}  // namespace camshaft::onnx
