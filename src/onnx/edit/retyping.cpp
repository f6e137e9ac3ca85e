// The numbers are the field numbers of onnx.proto.
#include "onnx/edit/retyping.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "onnx/edit/encoding.h"
#include "onnx/edit/renaming.h"
#include "onnx/wire.h"

namespace camshaft::onnx {
namespace {

std::string cast_node(std::string_view port, std::string_view from, std::string_view to, int64_t type) {
  constexpr int64_t integer_attribute = 2;
  const std::string attribute =
      Encoded().bytes(1, "to").integer(3, type).integer(20, integer_attribute).str();
  const std::string name = fmt::format("{}.cast", port);
  return Encoded().bytes(1, from).bytes(2, to).bytes(3, name).bytes(4, "Cast").bytes(5, attribute).str();
}

const ValueInfo* port_called(std::string_view name, const std::vector<ValueInfo>& ports) {
  const auto found = std::ranges::find(ports, name, &ValueInfo::name);
  return found != ports.end() ? &*found : nullptr;
}

void require_castable(std::string_view name, const ValueInfo* input, const ValueInfo* output) {
  const auto refusal = [&](std::string_view reason) {
    return argument_error("{} cannot be given another type: {}", in_quotes(name), reason);
  };
  const ValueInfo* const port = input != nullptr ? input : output;
  if (port == nullptr) throw refusal("the model has no such input or output");
  if (input != nullptr && output != nullptr) throw refusal("it is both an input and an output");
  if (port->is_sequence || port->is_optional) throw refusal("it is not a plain tensor");
}

std::string port_declaration(ValueInfo port, const PortTypes& types) {
  if (const auto wanted = types.find(port.name); wanted != types.end())
    port.element_type = static_cast<int64_t>(wanted->second);
  Encoded declaration;
  declaration.bytes(1, port.name);
  if (port.element_type != 0) declaration.bytes(2, encode_type(port));
  return std::move(declaration).str();
}

std::string retyped_graph(std::string_view bytes, const GraphProto& graph, const PortTypes& types) {
  NewNames inner;
  Encoded ends;
  for (const auto& [name, dtype] : types) {
    const ValueInfo* const input = port_called(name, graph.inputs);
    require_castable(name, input, port_called(name, graph.outputs));
    std::string& uncast = inner[name] = name + ".uncast";
    while (bytes.find(uncast) != std::string_view::npos) uncast += '_';
    ends.bytes(1, input != nullptr ? cast_node(name, name, uncast, input->element_type)
                                   : cast_node(name, uncast, name, static_cast<int64_t>(dtype)));
  }
  for (const ValueInfo& input : graph.inputs) ends.bytes(11, port_declaration(input, types));
  for (const ValueInfo& output : graph.outputs) ends.bytes(12, port_declaration(output, types));
  return with_tensors_renamed(without_fields(bytes, {11, 12}).str(), inner) + ends.str();
}

}  // namespace

Source retyped(const Source& source, const PortTypes& types) {
  const std::string_view bytes = source.model.text();
  const GraphProto graph = parse_model(bytes).graph;
  Encoded model;
  each_whole_field(bytes, [&](const Field& field, std::string_view whole) {
    if (field.number() == 7) {
      model.bytes(7, retyped_graph(field.bytes(), graph, types));
    } else {
      model.verbatim(whole);
    }
  });
  return {source.name, blob_of(std::move(model).str()), source.external_files};
}

}  // namespace camshaft::onnx
