#pragma once

#include <map>
#include <string>
#include <string_view>

namespace camshaft::onnx {

using NewNames = std::map<std::string_view, std::string>;

/// The `GraphProto` with other names for some tensors. It renames in subgraphs too, even where one has a
/// tensor of its own by that name: it still shadows the other.
std::string with_tensors_renamed(std::string_view graph, const NewNames& names);

}  // namespace camshaft::onnx
