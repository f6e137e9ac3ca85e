#include "calibration/census.h"

#include <array>

#include "onnx/proto.h"
#include "ops/conv.h"
#include "ops/histogram.h"
#include "ops/product_of.h"
#include "ops/quantize.h"

namespace camshaft::calibration {
namespace {

bool is_activation(const Value& value) {
  const bool is_used = !value.users.empty() || value.output_uses > 0;
  return is_used && !value.constant && !value.name.empty() && ops::Histogram::takes(value.dtype());
}

/// A lowering may pad or rearrange a factor first, which leaves it without a name.
const Value& named_source(const Value& factor) {
  const Value* value = &factor;
  while (value->name.empty() && value->producer != nullptr && !value->producer->inputs.empty())
    value = value->producer->inputs[0];
  return *value;
}

/// What `factor` was dequantised from, or null. Casts and views may lie between, but no other product.
const Value* codes_behind(const Value& factor) {
  const Node* node = factor.producer;
  while (node != nullptr && !node->op.is<ops::Dequantize>()) {
    if (node->inputs.empty() || ops::product_of(node->op) != nullptr) return nullptr;
    node = node->inputs[0]->producer;
  }
  return node != nullptr ? node->inputs[0] : nullptr;
}

/// Float weights may also stand first, in front of a dequantised input.
bool has_coded_weights(const Node& product) {
  const Value* codes = codes_behind(*product.inputs[1]);
  return codes != nullptr && (codes->constant || codes_behind(*product.inputs[0]) != nullptr);
}

void count_in(const Graph& graph, Census& census) {
  for (const Value* value : activations_of(graph)) census.activations.insert(value->name);
  for (const Node& node : graph.nodes()) {
    if (ops::product_of(node.op) == nullptr) continue;
    ++(node.op.is<ops::Conv>() ? census.convolutions : census.matrix_products);
    census.has_quantized_weights = census.has_quantized_weights || has_coded_weights(node);
    for (const Value* factor : std::span(node.inputs).first(2)) {
      if (const Value& source = named_source(*factor); is_activation(source))
        census.factors.insert(source.name);
    }
  }
}

bool has_quantized_node(const onnx::GraphProto& graph) {
  static constexpr auto signs =
      std::to_array<std::string_view>({"uantize", "QLinear", "Integer", "QGemm", "QAttention", "NBits"});
  return std::ranges::any_of(graph.nodes, [](const onnx::NodeProto& node) {
    const auto is_shown = [&](std::string_view sign) {
      return node.op_type.find(sign) != std::string_view::npos;
    };
    const auto is_inside = [](const onnx::Attribute& attribute) {
      return std::ranges::any_of(attribute.graphs, has_quantized_node);
    };
    return std::ranges::any_of(signs, is_shown) || std::ranges::any_of(node.attributes, is_inside);
  });
}

}  // namespace

std::vector<Value*> activations_of(const Graph& graph) {
  std::vector<Value*> values(graph.inputs().begin(), graph.inputs().end());
  for (const Node& node : graph.nodes()) values.push_back(node.output());
  std::erase_if(values, [](const Value* value) { return !is_activation(*value); });
  return values;
}

Census Census::of(onnx::Imported& model) {
  Census census;
  for (const flow::Parameter& input : model.interface.inputs) census.inputs.insert(input.name);
  count_in(model.graph, census);
  if (model.program) {
    for (const flow::Segment* segment : flow::parts_of(*model.program).segments)
      count_in(segment->graph, census);
  }
  return census;
}

// A convolutional network gains from clipping its rare outliers, but a transformer's carry information. FP8
// has the same digits at any magnitude, so clipping buys it nothing.
CalibrationMethod Census::method_for(Precision precision) const {
  constexpr int clear_majority = 4;
  const bool is_convolutional = convolutions > clear_majority * matrix_products;
  return is_convolutional && precision != Precision::fp8 ? CalibrationMethod::mse
                                                         : CalibrationMethod::min_max;
}

bool has_own_scales(const onnx::Source& source) {
  const onnx::ModelProto model = onnx::parse_model(source.model.text());
  return has_quantized_node(model.graph) ||
         std::ranges::any_of(model.functions, has_quantized_node, &onnx::FunctionProto::body);
}

}  // namespace camshaft::calibration
