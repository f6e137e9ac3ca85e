#include "onnx/edit/declarations.h"

#include <algorithm>

#include "onnx/open_sizes.h"

namespace camshaft::onnx {
namespace {

/// Refuses what a build would, but for axes of one name that are given different sizes.
void require_fitting(const std::map<std::string, ShapeRange>& shapes, std::vector<ValueInfo> inputs) {
  std::erase_if(inputs, [&](const ValueInfo& input) {
    return input.is_sequence || input.is_optional ||
           (!input.shape && !shapes.contains(std::string(input.name)));
  });
  for (ValueInfo& input : inputs) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) (*input.shape)[axis].name = {};
  }
  Graph unused;
  declare_sizes(unused, inputs, shapes);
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

}  // namespace

std::vector<ValueInfo> with_sizes_fixed(std::vector<ValueInfo> inputs,
                                        const std::map<std::string, ShapeRange>& shapes) {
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

std::optional<ValueInfo> completed_output(size_t port, const GraphProto& graph, const Survey& survey) {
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

}  // namespace camshaft::onnx
