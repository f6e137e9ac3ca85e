#include "onnx/edit/renaming.h"

#include <algorithm>
#include <array>

#include "onnx/edit/encoding.h"
#include "onnx/edit/fields.h"
#include "onnx/wire.h"

namespace camshaft::onnx {
namespace {

enum class Holder : uint8_t { graph, node, attribute, value_info, tensor, sparse_tensor, name };

/// A field that is a tensor's name, or that leads to some.
struct WayToNames {
  Holder message;
  uint32_t field;
  Holder content;
};

constexpr auto ways_to_names = std::to_array<WayToNames>({
    {Holder::graph, node_field, Holder::node},
    {Holder::graph, initializer_field, Holder::tensor},
    {Holder::graph, input_field, Holder::value_info},
    {Holder::graph, output_field, Holder::value_info},
    {Holder::graph, value_info_field, Holder::value_info},
    {Holder::graph, sparse_initializer_field, Holder::sparse_tensor},
    {Holder::node, node_input_field, Holder::name},
    {Holder::node, node_output_field, Holder::name},
    {Holder::node, attribute_field, Holder::attribute},
    {Holder::attribute, attribute_graph_field, Holder::graph},
    {Holder::attribute, attribute_graphs_field, Holder::graph},
    {Holder::value_info, value_name_field, Holder::name},
    {Holder::tensor, tensor_name_field, Holder::name},
    {Holder::sparse_tensor, sparse_values_field, Holder::tensor},
});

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

}  // namespace

std::string with_tensors_renamed(std::string_view graph, const NewNames& names) {
  return with_new_names(graph, Holder::graph, names);
}

}  // namespace camshaft::onnx
