// The numbers are the field numbers of onnx.proto.
#include "onnx/edit/renaming.h"

#include <algorithm>
#include <array>

#include "onnx/edit/encoding.h"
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
