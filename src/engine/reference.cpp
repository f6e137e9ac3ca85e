// What can be had from a file without compiling it.
#include "engine/reference.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "engine/interface.h"
#include "engine/state.h"
#include "flow/reference.h"
#include "onnx/import.h"
#include "plugin/plugins.h"

namespace camshaft {
namespace {

constexpr std::string_view reference_stage = "running the reference";

onnx::Source source_in(const std::filesystem::path& path, const Reporter& reporter) {
  return engine::read_model_file(path, engine::Accept::engine_or_onnx, reporter).origin.source;
}

/// A tensor that the caller may write to, and that depends on no mapped file.
Tensor own_copy(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  std::copy_n(tensor.data(), tensor.bytes(), copy.data());
  return copy;
}

/// With every size fixed, the answer does not rest on the reasoning about open sizes that it may be checking.
onnx::Imported import_for(const Data& inputs, const onnx::Source& source, const Options& options,
                          const Reporter& reporter) {
  const flow::Interface declared = onnx::declared_inputs(source);
  const std::vector<Datum> ordered = engine::in_port_order(declared, inputs);
  std::map<std::string, ShapeRange> shapes;
  for (size_t port = 0; port < ordered.size(); ++port) {
    // The importer would speak of shape options, where the caller gave data.
    engine::check_input(declared, port, ordered[port]);
    const auto& [name, type] = declared.inputs[port];
    const auto* tensor = std::get_if<Tensor>(&ordered[port]);
    if (tensor != nullptr && !type.may_be_absent) shapes[name] = ShapeRange::fixed(tensor->shape());
  }
  auto plugins = std::make_shared<const plugin::Plugins>(options.plugins, source);
  plugins->check_device(Memory::host, reporter);
  return onnx::import_model(source, shapes, reporter, std::move(plugins));
}

Data evaluate_graph(const Graph& graph, const Data& inputs, const Reporter& reporter) {
  std::vector<Tensor> ordered;
  for (const NamedType& input : graph.signature().inputs)
    ordered.push_back(std::get<Tensor>(inputs.at(input.name)));
  const auto report = [&](size_t done) { reporter.progress(reference_stage, done, graph.nodes().size()); };
  report(0);
  const std::vector<Tensor> results = evaluate(graph, ordered, report);

  Data outputs;
  for (size_t port = 0; port < results.size(); ++port)
    outputs[graph.signature().outputs[port].name] = own_copy(results[port]);
  return outputs;
}

Data evaluate_program(flow::Program program, flow::Interface interface, const Data& inputs,
                      const Reporter& reporter) {
  flow::plan_as_reference(program);
  const auto flow = std::make_shared<const engine::CompiledFlow>(
      engine::CompiledFlow{std::move(interface), std::make_shared<const flow::Program>(std::move(program))});
  Context context(engine::make_flow_context(flow, plan::make_host_transport()));
  context.set_keep_going([&] {
    reporter.progress(reference_stage, 0, 1);
    return true;
  });
  reporter.progress(reference_stage, 0, 1);
  Data outputs = context.run_data(inputs);
  reporter.progress(reference_stage, 1, 1);
  return outputs;
}

}  // namespace

std::vector<Port> read_inputs(const std::filesystem::path& path) {
  return engine::input_ports(onnx::declared_inputs(source_in(path, {})));
}

Tensors run_reference(const std::filesystem::path& path, const Tensors& inputs, const Options& options) {
  return engine::tensors_in(run_reference_data(path, {inputs.begin(), inputs.end()}, options), "output");
}

Data run_reference_data(const std::filesystem::path& path, const Data& inputs, const Options& options) {
  return engine::reference_outputs(source_in(path, Reporter(options)), inputs, options);
}

Data engine::reference_outputs(const onnx::Source& source, const Data& inputs, const Options& options) {
  const Reporter reporter(options);
  onnx::Imported imported = import_for(inputs, source, options, reporter);
  if (!imported.program) return evaluate_graph(imported.graph, inputs, reporter);
  return evaluate_program(*std::move(imported.program), std::move(imported.interface), inputs, reporter);
}

Tensor read_onnx_tensor(const std::filesystem::path& path) {
  return std::get<Tensor>(read_onnx_datum(path, {}));
}

Datum read_onnx_datum(const std::filesystem::path& path, const Port& port) {
  const Blob content = map_file(path);
  try {
    Datum datum = onnx::read_datum(content, port);
    if (auto* tensor = std::get_if<Tensor>(&datum)) *tensor = own_copy(*tensor);
    if (auto* sequence = std::get_if<Sequence>(&datum))
      std::ranges::transform(*sequence, sequence->begin(), own_copy);
    return datum;
  } catch (Error& error) {
    error.within(path.string());
    throw;
  }
}

}  // namespace camshaft
