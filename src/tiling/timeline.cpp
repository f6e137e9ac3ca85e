#include "tiling/timeline.h"

#include <algorithm>

#include "ops/views.h"

namespace camshaft::tiling {

Timeline::Timeline(const Graph& graph, Sizes sizes)
    : graph_(graph), sizes_(std::move(sizes)), lives_(graph.value_count()), links_(graph.nodes().size()) {
  const auto weigh = [&](const Value& value) {
    auto bytes = static_cast<double>(size_of(value.dtype()));
    for (const Dim& extent : value.shape())
      bytes *= std::max(static_cast<double>(extent.evaluate(sizes_)), 0.0);
    lives_[value.id].bytes = bytes;
  };
  for (const Value* input : graph.inputs()) weigh(*input);
  for (const Node& node : graph.nodes()) {
    weigh(*node.output());
    lives_[node.output()->id].made_at = lives_[node.output()->id].last_held = size();
    for (const Value* input : node.inputs) lives_[input->id].last_read = size();
    nodes_.push_back(&node);
  }
  first_measure_ = size();
  for (int position = size(); position-- > 0;) {
    const Node& reader = node(position);
    if (reader.op.is<Measure>()) first_measure_ = position;
    const int until = ops::is_view(reader.op) ? last_held(*reader.output()) : position;
    for (const Value* input : reader.inputs) lives_[input->id].last_held = std::max(last_held(*input), until);
  }
}

std::vector<const Value*> Timeline::imports(Span span) const {
  std::vector<const Value*> values = exports(span);
  for (int position = span.begin; position < span.end; ++position)
    values.insert(values.end(), node(position).inputs.begin(), node(position).inputs.end());
  std::erase_if(values,
                [&](const Value* value) { return value->constant || span.contains(made_at(*value)); });
  std::ranges::sort(values, {}, &Value::id);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

std::vector<const Value*> Timeline::exports(Span span) const {
  std::vector<const Value*> values;
  for (int position = span.begin; position < span.end; ++position) {
    const Value* value = node(position).output();
    if (value->output_uses > 0 || last_read(*value) >= span.end) values.push_back(value);
  }
  if (span.end < size()) return values;
  for (const Value* output : graph_.outputs()) {
    if (output->producer == nullptr && std::ranges::find(values, output) == values.end())
      values.push_back(output);
  }
  return values;
}

const std::optional<std::vector<Link>>& Timeline::links(int position, int axis) const {
  const auto [entry, is_new] = links_[position].try_emplace(axis);
  if (is_new) entry->second = links_along(node(position), axis);
  return entry->second;
}

}  // namespace camshaft::tiling
