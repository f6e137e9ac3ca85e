// The numbers are the field numbers of onnx.proto.
#include "onnx/edit/retyping.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "onnx/edit/encoding.h"
#include "onnx/wire.h"

namespace camshaft::onnx {
namespace {

using NewNames = std::map<std::string_view, std::string>;

enum class Holder : uint8_t { graph, node, attribute, value_info, tensor, sparse_tensor, name };

/// A field that is a tensor's name, or that leads to some.
struct WayToNames {
  Holder message;
  uint32_t field;
  Holder content;
};

constexpr auto ways_to_names = std::to_array<WayToNames>({
    {Holder::graph, 1, Holder::node},
    {Holder::graph, 5, Holder::tensor},
    {Holder::graph, 11, Holder::value_info},
    {Holder::graph, 12, Holder::value_info},
    {Holder::graph, 13, Holder::value_info},
    {Holder::graph, 15, Holder::sparse_tensor},
    {Holder::node, 1, Holder::name},
    {Holder::node, 2, Holder::name},
    {Holder::node, 5, Holder::attribute},
    {Holder::attribute, 6, Holder::graph},
    {Holder::attribute, 11, Holder::graph},
    {Holder::value_info, 1, Holder::name},
    {Holder::tensor, 8, Holder::name},
    {Holder::sparse_tensor, 1, Holder::tensor},
});

/// Renames in subgraphs too, even where one has a tensor of its own by that name: it still shadows the other.
std::string with_new_names(std::string_view bytes, Holder holder, const NewNames& names) {
  if (holder == Holder::name) return names.contains(bytes) ? names.at(bytes) : std::string(bytes);
  Encoded result;
  each_whole_field(bytes, [&](const Field& field, std::string_view whole) {
    const auto* const way = std::ranges::find_if(ways_to_names, [&](const WayToNames& known) {
      return known.message == holder && known.field == field.number();
    });
    if (way == ways_to_names.end()) {
      result.verbatim(whole);
    } else {
      result.bytes(field.number(), with_new_names(field.bytes(), way->content, names));
    }
  });
  return std::move(result).str();
}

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
  return with_new_names(without_fields(bytes, {11, 12}).str(), Holder::graph, inner) + ends.str();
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
