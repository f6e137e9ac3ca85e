#include "camshaft/sanitize.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "engine/engine_file.h"
#include "onnx/edit/editor.h"
#include "onnx/edit/writer.h"
#include "onnx/node_order.h"
#include "onnx/open_sizes.h"
#include "onnx/survey.h"
#include "onnx/tensor_data.h"
#include "plugin/plugins.h"

namespace camshaft::engine {
namespace {

using onnx::Dimension;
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

/// Refuses what a build would, but for axes of one name that are given different sizes.
void require_fitting(const GivenShapes& shapes, std::vector<ValueInfo> inputs) {
  std::erase_if(inputs, [&](const ValueInfo& input) {
    return input.is_sequence || input.is_optional ||
           (!input.shape && !shapes.contains(std::string(input.name)));
  });
  for (ValueInfo& input : inputs) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) (*input.shape)[axis].name = {};
  }
  Graph unused;
  onnx::declare_sizes(unused, inputs, shapes);
}

/// Those of `inputs` that change. An axis that is given no size follows any that shares its name.
std::vector<ValueInfo> with_sizes_fixed(std::vector<ValueInfo> inputs, const GivenShapes& shapes) {
  require_fitting(shapes, inputs);
  std::map<std::string_view, int64_t> by_name;
  for (ValueInfo& input : inputs) {
    const auto given = shapes.find(std::string(input.name));
    if (given == shapes.end()) continue;
    const ShapeRange& range = given->second;
    if (!input.shape) input.shape.emplace(range.least.size());
    for (size_t k = 0; Dimension & axis : *input.shape) {
      if (range.least[k] == range.most[k]) axis.size = range.least[k];
      if (axis.size >= 0 && !axis.name.empty() && axis.name != "?") by_name.emplace(axis.name, axis.size);
      ++k;
    }
  }
  std::erase_if(inputs, [&](ValueInfo& input) {
    if (shapes.contains(std::string(input.name))) return false;
    bool is_same = true;
    for (size_t k = 0; input.shape && k < input.shape->size(); ++k) {
      Dimension& axis = (*input.shape)[k];
      if (!by_name.contains(axis.name)) continue;
      axis.size = by_name[axis.name];
      is_same = false;
    }
    return is_same;
  });
  return inputs;
}

/// What the model calls `size`, if one of its inputs has it.
std::string_view name_of_size(const Dim& size, const GraphProto& graph, const Signature& given) {
  for (const auto& [name, type] : given.inputs) {
    const auto axis = std::ranges::find(type.shape, size);
    if (axis == type.shape.end()) continue;
    return std::ranges::find(graph.inputs, name, &ValueInfo::name)->shape->at(axis - type.shape.begin()).name;
  }
  return {};
}

/// The declaration of output `port` with what the survey adds to it, or nothing if that is nothing.
std::optional<ValueInfo> completed_output(size_t port, const GraphProto& graph, const onnx::Survey& survey) {
  ValueInfo info = graph.outputs[port];
  const flow::Type& type = survey.interface.outputs[port].type;
  bool changes = info.element_type == 0 && type.dtype;
  if (changes) {
    info.element_type = static_cast<int64_t>(*type.dtype);
    info.is_sequence = type.may_be_sequence;
    info.is_optional = type.may_be_absent;
  }
  if (!type.is_settled()) return changes ? std::optional(info) : std::nullopt;

  const bool is_stale = !info.shape || info.shape->size() != type.pattern().size();
  if (is_stale) info.shape.emplace(type.pattern().size());
  for (size_t k = 0; Dimension & axis : *info.shape) {
    const std::optional<Dim>& size = type.pattern()[k++];
    if (size && size->is_constant()) {
      changes |= std::exchange(axis.size, size->value()) != size->value();
    } else if (size && is_stale) {
      axis.name = name_of_size(*size, graph, survey.interface.given);
    }
  }
  return changes || is_stale ? std::optional(info) : std::nullopt;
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
           return quantized.contains(name) && is_known(name);
         }));
    const bool grows = node.op_type != "Constant" &&
                       bytes_of(node.outputs) > std::max(most_new_bytes, bytes_of(node.inputs));
    if (!has_codes && !grows && std::ranges::all_of(node.outputs, is_known)) {
      folded.push_back(index);
    } else {
      unfolded.insert(node.outputs.begin(), node.outputs.end());
      if (has_codes)
        std::ranges::copy_if(node.outputs, std::inserter(quantized, quantized.end()),
                             &std::string_view::size);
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
    report.nodes_before = graph.nodes.size();
    for (const auto* names : {&surgery_.from, &surgery_.to}) {
      for (const std::string& name : *names) require_tensor(graph, name);
    }
    source_ = onnx::edited(source_, {.inputs = with_sizes_fixed(onnx::true_inputs(graph), own_shapes_),
                                     .outputs = as_declared(surgery_.to),
                                     .drops_unread_inputs = !surgery_.to.empty()});
    if (!surgery_.from.empty()) begin_later();
    // With nothing to find out, even a model that cannot be lowered loses its dead nodes.
    if (surgery_.folds_constants || !surgery_.to.empty() || !own_shapes_.empty() || !cut_shapes_.empty())
      report.folded = fold_and_declare_outputs();
    return std::move(source_);
  }

 private:
  void begin_later() {
    const GraphProto graph = main_graph_of(source_);
    for (const std::string& name : surgery_.from) {
      if (!has_tensor(graph, name))
        throw argument_error("no output depends on tensor {}, so the model cannot begin there",
                             in_quotes(name));
    }
    const onnx::Source before = onnx::edited(source_, {.outputs = as_declared(surgery_.from)});
    const GraphProto upstream = main_graph_of(before);
    const onnx::Survey survey = onnx::survey(before, reporter_, plugins_);
    std::vector<ValueInfo> inputs;
    for (size_t port = 0; port < upstream.outputs.size(); ++port)
      inputs.push_back(completed_output(port, upstream, survey).value_or(upstream.outputs[port]));

    std::vector<ValueInfo> all = onnx::true_inputs(graph);
    std::erase_if(all,
                  [&](const ValueInfo& input) { return std::ranges::count(surgery_.from, input.name) > 0; });
    all.insert(all.begin(), inputs.begin(), inputs.end());
    for (const ValueInfo& fixed : with_sizes_fixed(all, cut_shapes_)) {
      const auto same = std::ranges::find(inputs, fixed.name, &ValueInfo::name);
      (same != inputs.end() ? *same : inputs.emplace_back()) = fixed;
    }
    for (const ValueInfo& input : inputs) require_type(input, "input");
    source_ = onnx::edited(source_, {.inputs = inputs, .drops_unread_inputs = true});
  }

  /// Gives the number of nodes that it folded.
  size_t fold_and_declare_outputs() {
    const GraphProto graph = main_graph_of(source_);
    const onnx::Survey survey = onnx::survey(source_, reporter_, plugins_);
    onnx::Edits edits;
    for (size_t port = 0; port < graph.outputs.size(); ++port) {
      const std::optional<ValueInfo> completed = completed_output(port, graph, survey);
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
