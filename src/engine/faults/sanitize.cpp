#include "camshaft/sanitize.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "engine/engine_file.h"
#include "onnx/edit/branches.h"
#include "onnx/edit/declarations.h"
#include "onnx/edit/editor.h"
#include "onnx/edit/writer.h"
#include "onnx/node_order.h"
#include "onnx/open_sizes.h"
#include "onnx/survey.h"
#include "onnx/tensor_data.h"
#include "plugin/plugins.h"

namespace camshaft::engine {
namespace {

using onnx::GraphProto;
using onnx::ValueInfo;
using GivenShapes = std::map<std::string, ShapeRange>;

/// Its names point into the source.
GraphProto main_graph_of(const onnx::Source& source) { return onnx::parse_model(source.model.text()).graph; }

bool has_tensor(const GraphProto& graph, std::string_view name) {
  const auto makes_it = [&](const onnx::NodeProto& node) {
    return std::ranges::count(node.outputs, name) > 0;
  };
  return !name.empty() && (std::ranges::any_of(graph.nodes, makes_it) ||
                           std::ranges::count(graph.inputs, name, &ValueInfo::name) > 0 ||
                           std::ranges::count(graph.initializers, name, &onnx::TensorProto::name) > 0);
}

void require_tensor(const GraphProto& graph, std::string_view name) {
  if (has_tensor(graph, name)) return;
  Error error = argument_error("the main graph has no tensor named {}", in_quotes(name));
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (onnx::node_name(graph, index) != name || graph.nodes[index].outputs.empty()) continue;
    throw error.hint(fmt::format("that is a node; it makes {}", in_quotes(graph.nodes[index].outputs[0])));
  }
  throw error.hint("give the name of an input, or of a node's output");
}

/// Each once, with whatever type the model declares.
std::vector<ValueInfo> as_declared(const std::vector<std::string>& names) {
  std::vector<ValueInfo> ports;
  for (const std::string& name : names) {
    if (std::ranges::count(ports, name, &ValueInfo::name) == 0) ports.push_back({name});
  }
  return ports;
}

/// ONNX asks this much of the main graph's inputs and outputs.
void require_type(const ValueInfo& info, std::string_view role) {
  if (!info.container.empty() || (info.element_type != 0 && (info.shape || info.is_sequence))) return;
  throw argument_error("tensor {} cannot be an {}, because its {} is not known", in_quotes(info.name), role,
                       info.element_type == 0 ? "type" : "rank")
      .hint(info.element_type != 0 && role == "input"
                ? "give its shape with --shape"
                : "declare it in the model's value_info, or give --plugin for the operators before it");
}

/// Quantised weights stay codes, and nothing may grow much.
std::vector<size_t> nodes_to_fold(const GraphProto& graph, const onnx::Survey& survey) {
  constexpr size_t most_new_bytes = size_t{1} << 20;
  std::set<std::string_view> unfolded;
  std::set<std::string_view> quantized;
  const auto bytes_of = [&](const std::vector<std::string_view>& names) {
    size_t bytes = 0;
    for (const std::string_view name : names) {
      const auto found = survey.constants.find(name);
      if (found != survey.constants.end() && !unfolded.contains(name)) bytes += found->second.bytes();
    }
    return bytes;
  };
  const auto is_known = [&](std::string_view name) {
    return name.empty() || survey.constants.contains(name);
  };

  std::vector<size_t> folded;
  for (const size_t index : onnx::live_nodes(graph)) {
    const onnx::NodeProto& node = graph.nodes[index];
    const bool has_codes =
        node.op_type.ends_with("uantizeLinear") ||
        (node.op_type != "Shape" && std::ranges::any_of(node.inputs, [&](std::string_view name) {
           return quantized.contains(name) && survey.constants.contains(name);
         }));
    const bool grows = node.op_type != "Constant" &&
                       bytes_of(node.outputs) > std::max(most_new_bytes, bytes_of(node.inputs));
    if (!has_codes && !grows && std::ranges::all_of(node.outputs, is_known)) {
      folded.push_back(index);
    } else {
      unfolded.insert(node.outputs.begin(), node.outputs.end());
      if (has_codes) quantized.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  return folded;
}

std::vector<Sanitized::Declaration> declarations_of(const std::vector<ValueInfo>& ports) {
  std::vector<Sanitized::Declaration> declarations;
  for (const ValueInfo& port : ports) {
    std::string type;
    try {
      type =
          fmt::format("{}{}{}{}", port.is_optional ? "optional " : "", port.is_sequence ? "sequence of " : "",
                      onnx::dtype_of(port), port.shape ? onnx::describe(*port.shape) : "[...]");
    } catch (const Error&) {
      type = "a type that Camshaft does not run";
    }
    declarations.push_back({std::string(port.name), std::move(type)});
  }
  return declarations;
}

/// Takes a model through the edits, one whole model after another.
class Sanitizer {
 public:
  Sanitizer(onnx::Source source, const Surgery& surgery, const Options& options)
      : source_(std::move(source)),
        surgery_(surgery),
        reporter_(options),
        plugins_(std::make_shared<const plugin::Plugins>(options.plugins, source_)) {
    for (const auto& entry : options.shapes)
      (std::ranges::count(surgery.from, entry.first) > 0 ? cut_shapes_ : own_shapes_).insert(entry);
  }

  onnx::Source run(Sanitized& report) && {
    const GraphProto graph = main_graph_of(source_);
    try {
      onnx::live_nodes(graph);
    } catch (Error& error) {
      throw error.within(source_.name);
    }
    report.nodes_before = graph.nodes.size();
    for (const auto* names : {&surgery_.from, &surgery_.to}) {
      for (const std::string& name : *names) require_tensor(graph, name);
    }
    source_ = onnx::edited(source_, {.inputs = onnx::with_sizes_fixed(onnx::true_inputs(graph), own_shapes_),
                                     .outputs = as_declared(surgery_.to),
                                     .drops_unread_inputs = !surgery_.to.empty()});
    if (!surgery_.from.empty()) begin_later();
    if (surgery_.folds_constants) take_known_branches(report);
    const bool fixes_sizes = !own_shapes_.empty() || !cut_shapes_.empty();
    // With nothing to find out, even a model that cannot be lowered loses its dead nodes.
    if (surgery_.folds_constants || !surgery_.to.empty() || fixes_sizes)
      report.folded += fold_and_declare_outputs();
    if (fixes_sizes) restate_descriptions();
    return std::move(source_);
  }

 private:
  void require_beginnings() const {
    const GraphProto graph = main_graph_of(source_);
    for (const std::string& name : surgery_.from) {
      if (!has_tensor(graph, name))
        throw argument_error("no output depends on tensor {}, so the model cannot begin there",
                             in_quotes(name));
    }
  }

  void begin_later() {
    require_beginnings();
    const GraphProto graph = main_graph_of(source_);
    const onnx::Source before = onnx::edited(source_, {.outputs = as_declared(surgery_.from)});
    const GraphProto upstream = main_graph_of(before);
    const onnx::Survey survey = onnx::survey(before, reporter_, plugins_);
    std::vector<ValueInfo> inputs;
    for (size_t port = 0; port < upstream.outputs.size(); ++port)
      inputs.push_back(onnx::completed_output(port, upstream, survey).value_or(upstream.outputs[port]));

    std::vector<ValueInfo> all = onnx::true_inputs(graph);
    std::erase_if(all,
                  [&](const ValueInfo& input) { return std::ranges::count(surgery_.from, input.name) > 0; });
    all.insert(all.begin(), inputs.begin(), inputs.end());
    for (const ValueInfo& fixed : onnx::with_sizes_fixed(all, cut_shapes_)) {
      const auto same = std::ranges::find(inputs, fixed.name, &ValueInfo::name);
      (same != inputs.end() ? *same : inputs.emplace_back()) = fixed;
    }
    for (const ValueInfo& input : inputs) require_type(input, "input");
    source_ = onnx::edited(source_, {.inputs = inputs, .drops_unread_inputs = true});
    require_beginnings();  // One may have led only to another.
  }

  /// Each round brings the next level of branches into the main graph.
  void take_known_branches(Sanitized& report) {
    for (GraphProto graph = main_graph_of(source_); std::ranges::any_of(graph.nodes, onnx::is_if);) {
      const onnx::Conditions known =
          onnx::known_conditions(graph, onnx::survey(source_, reporter_, plugins_));
      if (known.empty()) return;
      const onnx::Source taken = onnx::with_branches_taken(source_, known);
      report.folded += known.size();
      report.nodes_before += main_graph_of(taken).nodes.size() + known.size() - graph.nodes.size();
      source_ = onnx::edited(taken, {});
      graph = main_graph_of(source_);
    }
  }

  /// A `value_info` may still have the sizes that the model was traced with, which runtimes would refuse.
  void restate_descriptions() {
    onnx::Edits showing;
    for (const std::string_view name : onnx::described_tensors(source_)) showing.outputs.push_back({name});
    if (showing.outputs.empty()) return;
    const onnx::Source shown = onnx::edited(source_, showing);
    const GraphProto graph = main_graph_of(shown);
    const onnx::Survey survey = onnx::survey(shown, reporter_, plugins_);
    onnx::Edits edits;
    for (size_t port = 0; port < graph.outputs.size(); ++port) {
      if (const auto completed = onnx::completed_output(port, graph, survey))
        edits.descriptions.push_back(*completed);
    }
    source_ = onnx::edited(source_, edits);
  }

  /// Gives the number of nodes that it folded.
  size_t fold_and_declare_outputs() {
    const GraphProto graph = main_graph_of(source_);
    const onnx::Survey survey = onnx::survey(source_, reporter_, plugins_);
    onnx::Edits edits;
    for (size_t port = 0; port < graph.outputs.size(); ++port) {
      const std::optional<ValueInfo> completed = onnx::completed_output(port, graph, survey);
      if (!surgery_.to.empty()) require_type(completed.value_or(graph.outputs[port]), "output");
      edits.outputs.push_back(completed.value_or(ValueInfo{graph.outputs[port].name}));
    }
    const std::vector<size_t> folded =
        surgery_.folds_constants ? nodes_to_fold(graph, survey) : std::vector<size_t>();
    for (const size_t index : folded) {
      for (const std::string_view name : graph.nodes[index].outputs) {
        if (!name.empty()) edits.constants.emplace(name, survey.constants.find(name)->second);
      }
    }
    source_ = onnx::edited(source_, edits);
    return folded.size();
  }

  onnx::Source source_;
  const Surgery& surgery_;
  Reporter reporter_;
  std::shared_ptr<const plugin::Plugins> plugins_;
  GivenShapes own_shapes_;  // For the model's inputs.
  GivenShapes cut_shapes_;  // For the tensors that it is to begin with.
};

}  // namespace
}  // namespace camshaft::engine

namespace camshaft {

Sanitized sanitize(const std::filesystem::path& from, const std::filesystem::path& to, const Surgery& surgery,
                   const Options& options) {
  const onnx::Source original =
      engine::read_model_file(from, engine::Accept::engine_or_onnx, Reporter(options)).origin.source;
  onnx::require_apart(to, original);

  Sanitized report;
  const onnx::Source result = engine::Sanitizer(original, surgery, options).run(report);
  const onnx::GraphProto graph = engine::main_graph_of(result);
  report.nodes_after = graph.nodes.size();
  report.inputs = engine::declarations_of(onnx::true_inputs(graph));
  report.outputs = engine::declarations_of(graph.outputs);
  report.files = onnx::write_model(
      to, result, original.external_files.empty() ? onnx::Weights::inside : onnx::Weights::external);
  return report;
}

}  // namespace camshaft
