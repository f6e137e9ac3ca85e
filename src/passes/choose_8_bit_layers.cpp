#include "passes/choose_8_bit_layers.h"

#include <algorithm>
#include <ranges>

#include "ops/product_of.h"
#include "passes/products.h"
#include "passes/rewriter.h"

namespace camshaft::passes {
namespace {

bool has_weights(const Node& node) { return ops::product_of(node.op) != nullptr && node.inputs[1]->constant; }

bool multiplies_wide_floats(const Node& node) {
  const ops::Product* product = ops::product_of(node.op);
  return product != nullptr && arithmetic_type(product->operands) == DType::f32 && !multiplies_codes(node);
}

double multiplications_in(const Node& product, const Sizes& sizes) {
  const auto count = [&](const Dim& size) { return static_cast<double>(size.evaluate(sizes)); };
  const Shape& output = product.output()->shape();
  const Shape& weights = product.inputs[1]->shape();
  double total = product.op.is<ops::MatMul>() ? count(weights[weights.size() - 2]) : 1;
  if (product.op.is<ops::Conv>()) {
    for (const Dim& size : std::span(weights).subspan(1)) total *= count(size);
  }
  for (const Dim& size : output) total *= count(size);
  return total;
}

/// By the id of its output: whether it is a layer with weights that no other follows. Its error goes straight
/// into scores and boxes, with no later sum to average it out. Where such layers are most of the model's
/// work, there is no body to tell them from.
std::vector<bool> find_heads(const Graph& graph) {
  const Sizes sizes = typical_sizes(graph.signature());
  std::vector<bool> is_followed(graph.value_count());
  std::vector<bool> is_head(graph.value_count());
  double lead_of_heads = 0;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const int id = node.output()->id;
    if (has_weights(node)) {
      is_head[id] = !is_followed[id];
      lead_of_heads += (is_head[id] ? 1 : -1) * multiplications_in(node, sizes);
    }
    if (!has_weights(node) && !is_followed[id]) continue;
    for (const Value* input : node.inputs) is_followed[input->id] = true;
  }
  return lead_of_heads > 0 ? std::vector<bool>(graph.value_count()) : is_head;
}

bool is_grouped(const Node& product) {
  const auto* conv = product.op.as<ops::Conv>();
  return conv != nullptr && conv->groups > 1;
}

/// Such as a picture's, or a point's coordinates.
bool has_few_channels(const Node& product) {
  constexpr int64_t few = 4;
  const Shape& input = product.inputs[0]->shape();
  return proven_at_most(product.op.is<ops::Conv>() ? input[1] : input.back(), few);
}

class LayerJudge {
 public:
  LayerJudge(const Graph& graph, const Scheme& scheme, std::span<const ValueRange> ranges,
             const Magnitudes& magnitudes)
      : scheme_(scheme), ranges_(ranges), magnitudes_(magnitudes), is_head_(find_heads(graph)) {}

  /// Why the product stays in float, or nothing.
  [[nodiscard]] std::string_view objection_to(const Node& product, Precision precision) const {
    if (const std::string_view obstacle = obstacle_for(product, precision); !obstacle.empty())
      return obstacle;
    return scheme_.override_of(product) != nullptr ? "" : drawback_for(product, precision);
  }

 private:
  [[nodiscard]] std::string_view obstacle_for(const Node& product, Precision precision) const {
    if (!has_weights(product))
      return product.inputs[0]->constant ? "its weights are its first factor"
                                         : "it multiplies two activations";
    if (product.inputs[1]->constant->size() == 0) return "it has no weights";
    if (precision == Precision::fp8 && is_grouped(product)) return "FP8 has no grouped convolution";
    if (scheme_.ranges.empty()) return "the model does not quantise it";
    if (!ranges_[product.inputs[0]->id].range) return "calibration gave its input no range";
    return "";
  }

  [[nodiscard]] std::string_view drawback_for(const Node& product, Precision precision) const {
    const Value& input = *product.inputs[0];
    if (scheme_.is_lifted(product)) return "it was lifted to meet the limit on error";
    if (has_few_channels(product)) return "it has too few input channels to gain from them";
    if (is_head_[product.output()->id]) return "it is a head, and no later layer would average out its error";
    if (precision == Precision::int8 && ranges_[input.id].is_mixed)
      return "its input joins tensors of very different ranges";
    if (magnitudes_.of(input).kind == Magnitude::Kind::coordinate)
      return "its input holds coordinates, which need more digits";
    return "";
  }

  const Scheme& scheme_;
  std::span<const ValueRange> ranges_;
  const Magnitudes& magnitudes_;
  std::vector<bool> is_head_;
};

}  // namespace

std::vector<std::optional<Precision>> choose_8_bit_layers(Graph& graph, const Scheme& scheme,
                                                          std::span<const ValueRange> ranges,
                                                          const Magnitudes& magnitudes) {
  const LayerJudge judge(graph, scheme, ranges, magnitudes);
  std::vector<std::optional<Precision>> chosen(graph.value_count());
  for (Node& node : graph.nodes()) {
    const Precision asked = scheme.asked_of(node);
    // One that has a note was quantised by the model itself, and could not follow.
    if (!is_8_bit(asked) || !multiplies_wide_floats(node) || !node.note.empty()) continue;
    if (const std::string_view objection = judge.objection_to(node, asked); !objection.empty()) {
      node.note = fmt::format("not in 8 bits: {}", objection);
    } else {
      chosen[node.output()->id] = asked;
    }
  }
  return chosen;
}

}  // namespace camshaft::passes
