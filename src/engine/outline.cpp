#include "camshaft/outline.h"

#include "base/error.h"
#include "engine/interface.h"
#include "engine/node_names.h"
#include "engine/state.h"
#include "onnx/node_order.h"
#include "onnx/tensor_data.h"
#include "plugin/plugins.h"

namespace camshaft {
namespace {

std::vector<NodeOutline> outline_of_nodes(const onnx::GraphProto& graph, const engine::NodeNames& computing) {
  std::vector<NodeOutline> nodes;
  for (const onnx::NodeProto& node : graph.nodes) {
    const std::string name = onnx::node_name(graph, nodes.size());
    nodes.push_back({name,
                     std::string(node.op_type),
                     {node.inputs.begin(), node.inputs.end()},
                     {node.outputs.begin(), node.outputs.end()},
                     computing.all.contains(name)});
  }
  return nodes;
}

Outline outline_as_declared(const onnx::Source& source, const onnx::GraphProto& graph) {
  Outline outline = {.inputs = engine::input_ports(onnx::declared_inputs(source)),
                     .nodes = outline_of_nodes(graph, {})};
  for (const onnx::ValueInfo& output : graph.outputs) {
    outline.outputs.push_back({.name = std::string(output.name),
                               .dtype = output.element_type != 0 ? onnx::dtype_of(output) : DType::f32,
                               .has_rank = false});
  }
  return outline;
}

Outline outline_as_imported(onnx::Imported model, const onnx::GraphProto& graph) {
  std::vector<NodeOutline> nodes = outline_of_nodes(graph, engine::NodeNames::of(model));
  if (model.program)
    return {engine::input_ports(model.interface), engine::output_ports(model.interface), std::move(nodes)};
  const Signature& signature = model.graph.signature();
  return {engine::ports_of(signature.inputs, signature), engine::ports_of(signature.outputs, signature),
          std::move(nodes)};
}

Outline outline_of(const onnx::Source& source, const Options& options) {
  const onnx::GraphProto graph = onnx::parse_model(source.model.text()).graph;
  const auto plugins = std::make_shared<const plugin::Plugins>(options.plugins, source);
  const auto shapes = engine::Recipe().with(options).shapes;
  try {
    return outline_as_imported(onnx::import_model(source, shapes, Reporter(options), plugins), graph);
  } catch (const Error& error) {
    // The sizes that were guessed do not suit the model, and the caller may yet give others.
    if (error.kind() != Error::Kind::argument || !shapes.empty()) throw;
    return outline_as_declared(source, graph);
  }
}

}  // namespace

Outline read_outline(const std::filesystem::path& path, const Options& options) {
  const auto file = engine::read_model_file(path, engine::Accept::engine_or_onnx, Reporter(options));
  return outline_of(file.origin.source, options);
}

Outline read_outline(std::span<const std::byte> model, const Options& options,
                     const std::filesystem::path& folder) {
  return outline_of(engine::source_in_memory(model, folder), options);
}

const std::map<std::string, ShapeRange>& shape_ranges(const Engine& engine) {
  return engine.state().origin.recipe.shapes;
}

}  // namespace camshaft
