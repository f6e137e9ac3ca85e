#include "engine/faults/cutter.h"

#include <algorithm>

#include "base/element.h"
#include "engine/faults/expectations.h"
#include "engine/reference.h"
#include "onnx/node_order.h"

namespace camshaft::engine {
namespace {

std::set<std::string_view> names_read_by(const Cutter::Nodes& nodes, const onnx::GraphProto& graph) {
  std::set<std::string_view> names;
  for (const size_t node : nodes)
    std::ranges::copy(onnx::names_read(graph.nodes[node]), std::inserter(names, names.end()));
  return names;
}

bool is_listed(std::string_view name, const std::vector<onnx::ValueInfo>& ports) {
  return std::ranges::count(ports, name, &onnx::ValueInfo::name) > 0;
}

/// Nothing for what has no element type to go by.
std::optional<onnx::ValueInfo> declaration_for(std::string_view name, const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) {
    std::vector<onnx::Dimension> shape;
    for (const int64_t size : tensor->shape()) shape.push_back({size});
    return onnx::ValueInfo{
        .name = name, .element_type = static_cast<int64_t>(tensor->dtype()), .shape = shape};
  }
  const auto* sequence = std::get_if<Sequence>(&datum);
  if (sequence == nullptr || sequence->empty()) return std::nullopt;
  return onnx::ValueInfo{
      .name = name, .element_type = static_cast<int64_t>(sequence->front().dtype()), .is_sequence = true};
}

/// As an input, it would leave the shapes that follow from it unknown until the run.
bool may_be_sizes(const Tensor& tensor) {
  constexpr int64_t most_axes = 8;
  return tensor.dtype() == DType::i64 && tensor.shape().size() <= 1 && tensor.size() <= most_axes;
}

bool is_beyond_fp16(const Datum& datum) {
  const auto* tensor = std::get_if<Tensor>(&datum);
  const double largest = tensor != nullptr && tensor->dtype() == DType::f32 ? largest_finite_in(*tensor) : 0;
  return largest > Half::largest || (largest > 0 && largest < Half::least_normal);
}

}  // namespace

Cutter::Cutter(const Workshop& workshop, const Case& test)
    : workshop_(workshop),
      test_(test),
      graph_(onnx::parse_model(workshop.origin().source.model.text()).graph),
      nodes_(onnx::live_nodes(graph_)) {
  const Names read = names_read_by(nodes_, graph_);
  onnx::Edits showing_all;
  for (const size_t node : nodes_) {
    for (const std::string_view name : graph_.nodes[node].outputs) {
      if (read.contains(name) || is_listed(name, graph_.outputs)) showing_all.outputs.push_back({name});
    }
  }
  values_ =
      reference_outputs(onnx::edited(workshop.origin().source, showing_all), test.inputs, workshop.options());
  find_constants();
}

void Cutter::find_constants() {
  for (const onnx::TensorProto& tensor : graph_.initializers) constants_.insert(tensor.name);
  for (const size_t node : nodes_) {
    const bool reads_constants =
        std::ranges::all_of(onnx::names_read(graph_.nodes[node]),
                            [&](std::string_view name) { return constants_.contains(name); });
    for (const std::string_view name : graph_.nodes[node].outputs) {
      const auto found = values_.find(name);
      const Tensor* tensor = found != values_.end() ? std::get_if<Tensor>(&found->second) : nullptr;
      if (tensor != nullptr && (reads_constants || may_be_sizes(*tensor))) constants_.insert(name);
    }
  }
}

bool Cutter::is_constant(size_t node) const {
  return std::ranges::all_of(graph_.nodes[node].outputs, [&](std::string_view name) {
    return constants_.contains(name) || !values_.contains(name);
  });
}

bool Cutter::add_input(std::string_view name, onnx::Edits& edits, Case& test) const {
  const auto made = values_.find(name);
  if (made == values_.end()) {
    const auto given = test_.inputs.find(name);
    if (given == test_.inputs.end()) return true;
    test.inputs.insert(*given);
    // The piece then needs no --shape to be built as the engine was.
    const auto& shapes = workshop_.origin().recipe.shapes;
    if (const auto range = shapes.find(given->first);
        range != shapes.end() && range->second.least == range->second.most)
      edits.inputs.push_back(declaration_for(name, given->second).value());
    return true;
  }
  if (constants_.contains(name)) {
    edits.constants.emplace(name, std::get<Tensor>(made->second));
    return true;
  }
  // Any layer would fail on such an input, and the one that made it would be cut away.
  if (workshop_.engine().precision() == Precision::fp16 && is_beyond_fp16(made->second)) return false;
  const std::optional<onnx::ValueInfo> declared = declaration_for(name, made->second);
  if (declared) edits.inputs.push_back(*declared);
  test.inputs.insert(*made);
  return declared.has_value();
}

bool Cutter::add_output(std::string_view name, onnx::Edits& edits, Case& test) const {
  const auto made = values_.find(name);
  const std::optional<onnx::ValueInfo> declared =
      is_listed(name, graph_.outputs) ? onnx::ValueInfo{name} : declaration_for(name, made->second);
  if (declared) edits.outputs.push_back(*declared);
  test.expected.insert(*made);
  return declared.has_value();
}

std::optional<Cutter::Piece> Cutter::failing(const Nodes& nodes, std::string_view stage) {
  const Names read = names_read_by(nodes, graph_);
  Names taken = read;
  onnx::Edits edits = {.drops_unread_inputs = true, .names_nodes = true};
  Case test = {.tolerance = test_.tolerance};
  for (const size_t node : nodes) {
    for (const std::string_view name : graph_.nodes[node].outputs) {
      taken.erase(name);
      const bool is_result =
          values_.contains(name) && (!read.contains(name) || is_listed(name, graph_.outputs));
      if (is_result && !add_output(name, edits, test)) return std::nullopt;
    }
  }
  const auto can_take = [&](std::string_view name) { return add_input(name, edits, test); };
  if (nodes.empty() || !std::ranges::all_of(taken, can_take)) return std::nullopt;

  Origin origin = workshop_.origin();
  origin.source = onnx::edited(origin.source, edits);
  std::erase_if(origin.recipe.shapes, [&](const auto& entry) { return !taken.contains(entry.first); });
  ++builds_;
  const Progress progress = {stage, std::ssize(nodes_) - std::ssize(nodes), std::ssize(nodes_)};
  std::optional<Workshop::Attempt> attempt =
      nodes == nodes_ ? workshop_.build_and_judge(std::move(origin), test, progress)
                      : workshop_.attempt(std::move(origin), test, progress);
  if (!attempt || attempt->verdict.passed()) return std::nullopt;
  return Piece{nodes, std::move(test), attempt->engine, std::move(attempt->verdict)};
}

}  // namespace camshaft::engine
