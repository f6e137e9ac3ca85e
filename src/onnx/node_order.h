#pragma once

#include <functional>
#include <string>
#include <vector>

#include "onnx/proto.h"

namespace camshaft::onnx {

/// The name of node number `index`, invented if it has none.
std::string node_name(const GraphProto& graph, size_t index);

/// Its inputs, and what its subgraphs read from the graphs around them.
std::vector<std::string_view> names_read(const NodeProto& node);

/// The numbers of the nodes that the outputs depend on, each after those that it reads and otherwise in the
/// file's order. `is_given` knows the tensors that exist beforehand. Throws if a tensor is made twice or
/// never, or if there is a cycle.
std::vector<size_t> node_order(const GraphProto& graph,
                               const std::function<bool(std::string_view)>& is_given);
/// The same for a main graph, in which only its inputs and initializers are given.
std::vector<size_t> live_nodes(const GraphProto& graph);

/// An input that has an initializer is a constant.
std::vector<ValueInfo> true_inputs(const GraphProto& graph);

}  // namespace camshaft::onnx
