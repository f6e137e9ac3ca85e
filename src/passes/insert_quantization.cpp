// Works on the fused graph, where every value is one that will be stored. So each Quantize can join the step
// before it, and an 8-bit engine has the steps of a float one.
#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "ir/queries.h"
#include "ops/map.h"
#include "ops/quantize.h"
#include "passes/choose_8_bit_layers.h"
#include "passes/products.h"
#include "passes/rules.h"
#include "passes/weight_codes.h"

namespace camshaft::passes {
namespace {

/// Who reads beyond a tensor's edges, where every code is 0. A convolution can make up for that, at a small
/// cost.
enum class Padder : uint8_t { none, convolution, map };

/// What the readers of an 8-bit tensor ask of it.
struct Demand {
  Precision precision = Precision::int8;
  Range range;
  Padder padder = Padder::none;

  void include(const Demand& other) {
    range = hull(range, other.range);
    padder = std::max(padder, other.padder);
  }
};

struct Encoding {
  DType dtype;
  float scale;
  int64_t zero = 0;

  [[nodiscard]] ops::Grid grid() const { return {Expr::literal(scale), Dim(zero)}; }
};

DType signed_type_of(Precision precision) {
  return precision == Precision::fp8 ? DType::f8e4m3fn : DType::i8;
}

/// A zero point fits the grid to a lopsided range, and costs nothing unless it must be honoured in padding.
bool forgoes_zero_point(const Demand& demand) {
  constexpr float worthwhile = 1.25;  // How much finer the grid must get.
  const auto [low, high] = demand.range;
  if (demand.padder == Padder::convolution) return worthwhile * (high - low) > 2 * demand.range.magnitude();
  return demand.padder == Padder::map && low < 0;
}

Encoding encoding_for(const Demand& demand) {
  const auto [low, high] = demand.range;
  if (demand.precision == Precision::fp8 || forgoes_zero_point(demand)) {
    const DType dtype = signed_type_of(demand.precision);
    return {dtype, scale_to_reach(demand.range.magnitude(), dtype)};
  }
  if (low == 0) return {DType::u8, scale_to_reach(high, DType::u8)};
  // An even one can be added before rounding, and so joins the shift.
  constexpr float steps = 255;
  const float zero = std::clamp(2 * std::ceil(steps / 2 * low / (low - high)), 2.0F, steps - 1);
  const float span = steps * std::max(-low / zero, high / (steps - zero));
  return {DType::u8, scale_to_reach(span, DType::u8), static_cast<int64_t>(zero)};
}

Padder padder_of(const Node& node) {
  if (const auto* conv = node.op.as<ops::Conv>()) {
    const auto pads = [](const ops::WindowAxis& axis) { return axis.pad_before != 0 || axis.pad_after != 0; };
    return std::ranges::any_of(conv->window, pads) ? Padder::convolution : Padder::none;
  }
  const auto* map = node.op.as<ops::Map>();
  const bool pads =
      map != nullptr && inside(map->body.operands(), node.inputs[0]->shape()) != Expr::literal(true);
  return pads ? Padder::map : Padder::none;
}

/// Whether a small error in that operand of `expr` always makes a small one in its value.
bool tolerates_rounding(const Expr& expr, size_t operand) {
  if (expr.kind() == Expr::Kind::cast) return is_float(expr.target());
  if (expr.kind() != Expr::Kind::call) return false;
  switch (expr.fn()) {
    case Fn::negate:
    case Fn::abs:
    case Fn::erf:
    case Fn::tanh:
    case Fn::sigmoid:
    case Fn::add:
    case Fn::subtract:
    case Fn::multiply:
    case Fn::min:
    case Fn::max:
    case Fn::select: return true;
    case Fn::divide: return operand == 0;
    default: return false;
  }
}

/// Whether the input in `slot` tolerates rounding until it meets the sum, which has such errors anyway. A
/// divisor does not, nor what is compared or has its logarithm taken.
bool blends_into_sum(const Expr& epilogue, int slot) {
  ExprSet with_sum;
  ExprSet with_input_alone;
  for (const Expr& expr : post_order(epilogue)) {
    bool has_sum = expr.kind() == Expr::Kind::result;
    bool has_input = expr.kind() == Expr::Kind::load && expr.slot() == slot;
    for (size_t k = 0; k < expr.operands().size(); ++k) {
      has_sum = has_sum || with_sum.contains(expr.operands()[k]);
      if (!with_input_alone.contains(expr.operands()[k])) continue;
      if (!tolerates_rounding(expr, k)) return false;
      has_input = true;
    }
    if (has_sum) {
      with_sum.insert(expr);
    } else if (has_input) {
      with_input_alone.insert(expr);
    }
  }
  return true;
}

/// Decides which tensors are stored as codes, and on which grid. Those that a step only moves into each other
/// form a family with one grid, so that a view stays a view and a Concat needs no step.
class Encoder {
 public:
  Encoder(Graph& graph, const Scheme& scheme, std::span<const Magnitude> inputs)
      : graph_(graph),
        scheme_(scheme),
        ranges_(find_value_ranges(graph, scheme.ranges)),
        layers_(choose_8_bit_layers(graph, scheme, ranges_, Magnitudes(graph, inputs))),
        states_(graph.value_count()) {}

  void run() && {
    std::vector<Node*> nodes;
    for (Node& node : graph_.nodes()) nodes.push_back(&node);
    for (const Node* node : std::views::reverse(nodes)) note_reads(*node);
    for (const Node* node : nodes) join_family(*node);
    for (Node* node : nodes) rewire(*node);
  }

 private:
  struct State {
    std::optional<Demand> demand;
    bool is_read_in_float = false;
    bool is_moved = false;         // Its codes are made by moving those of its producer's inputs.
    const Value* elder = nullptr;  // Leads to the member that holds the family's demand.
    Value* decoded = nullptr;      // What its codes stand for, once that is in the graph.
  };

  [[nodiscard]] bool stays_float(const Value& value) const {
    return states_[value.id].is_read_in_float || value.output_uses > 0 || value.producer == nullptr;
  }

  /// A tensor has one encoding, so where readers differ the latest in the graph decides.
  void ask(const Value& value, const Demand& demand) {
    std::optional<Demand>& known = states_[value.id].demand;
    if (!known) known = demand;
    if (known->precision == demand.precision) {
      known->include(demand);
    } else {
      states_[value.id].is_read_in_float = true;
    }
  }

  /// A convolution's shortcut is read as codes. A transformer's carries outliers from end to end, beside
  /// which everything else would be rounded away.
  [[nodiscard]] bool is_shortcut(const Node& layer, int slot) const {
    const Value& value = *layer.inputs[slot];
    const auto* conv = layer.op.as<ops::Conv>();
    return conv != nullptr && slot >= conv->product.own_inputs() &&
           value.shape() == layer.output()->shape() && ranges_[value.id].range &&
           !ranges_[value.id].is_mixed && blends_into_sum(conv->product.epilogue, slot);
  }

  [[nodiscard]] bool may_move_codes(const Node& node) const {
    const LayerPrecision* entry = scheme_.override_of(node);
    return only_moves(node) && states_[node.output()->id].demand && !stays_float(*node.output()) &&
           (entry == nullptr || is_8_bit(entry->precision));
  }

  /// Once all that reads the node's output has been noted.
  void note_reads(const Node& node) {
    const std::optional<Precision> layer = layers_[node.output()->id];
    State& state = states_[node.output()->id];
    state.is_moved = may_move_codes(node);
    for (int slot = 0; const Value* input : node.inputs) {
      if (state.is_moved) {
        Demand demand = *state.demand;
        demand.padder = std::max(demand.padder, padder_of(node));
        ask(*input, demand);
      } else if (layer && (slot == 0 || is_shortcut(node, slot))) {
        ask(*input, {*layer, *ranges_[input->id].range, slot == 0 ? padder_of(node) : Padder::none});
      } else {
        states_[input->id].is_read_in_float = true;
      }
      ++slot;
    }
  }

  const Value& eldest(const Value& value) {
    const Value* member = &value;
    while (states_[member->id].elder != nullptr) member = states_[member->id].elder;
    if (member != &value) states_[value.id].elder = member;
    return *member;
  }

  Demand& family_demand(const Value& value) { return states_[eldest(value).id].demand.value(); }

  void join_family(const Node& node) {
    State& state = states_[node.output()->id];
    if (!state.is_moved) return;
    // Floats that are stored anyway are better converted after the move, which may take only part of them.
    state.is_moved =
        !std::ranges::all_of(node.inputs, [&](const Value* input) { return stays_float(*input); });
    if (!state.is_moved) return;
    for (const Value* input : node.inputs) {
      const Value& theirs = eldest(*input);
      const Value& ours = eldest(*node.output());
      if (&theirs == &ours || family_demand(theirs).precision != family_demand(ours).precision) continue;
      family_demand(theirs).include(family_demand(ours));
      states_[ours.id].elder = &theirs;
    }
  }

  /// Dequantize(Quantize(value)). A producer that takes the Quantize in keeps its place in the order.
  Value* round_trip(Value* value, const Encoding& encoding, Node& reader) {
    const Node* producer = value->producer;
    Value* codes = graph_.add(ops::Quantize{encoding.dtype, encoding.grid()}, {value},
                              (producer != nullptr ? *producer : reader).origins,
                              producer != nullptr ? &*std::next(producer->position) : &reader);
    return graph_.add(ops::Dequantize{value->dtype(), encoding.grid()}, {codes}, {}, &reader);
  }

  Value* decoded(Value* value, Precision precision, Node& reader) {
    const Demand& demand = family_demand(*value);
    if (demand.precision != precision) {
      const Range range = ranges_[value->id].range.value_or(demand.range);
      return round_trip(value, encoding_for({precision, range, Padder::map}), reader);
    }
    Value*& known = states_[value->id].decoded;
    if (known == nullptr) known = round_trip(value, encoding_for(demand), reader);
    return known;
  }

  Value* decoded_weights(Node& layer, Precision precision) {
    Value* weights = layer.inputs[1];
    const int axis = layer.op.is<ops::Conv>() ? 0 : weights->rank() - 1;
    const DType dtype = signed_type_of(precision);
    const ops::Grid grid = {Expr::load(1, DType::f32, Indices{Dim::index(axis, weights->shape()[axis])})};
    std::vector<Value*>& parts = coded_weights_[{weights->id, axis, dtype}];
    if (parts.empty()) {
      auto [codes, scales] = code_weights(*weights->constant, axis, dtype);
      parts = {graph_.add_constant(std::move(codes)), graph_.add_constant(std::move(scales))};
    }
    return graph_.add(ops::Dequantize{weights->dtype(), grid}, parts, {}, &layer);
  }

  void rewire(Node& node) {
    const std::optional<Precision> layer = layers_[node.output()->id];
    const State& state = states_[node.output()->id];
    if (!layer && !state.is_moved) return;
    const Precision precision = layer ? *layer : state.demand->precision;
    std::vector<Value*> inputs = node.inputs;
    for (int slot = 0; Value * &input : inputs) {
      if (state.is_moved || slot == 0 || (is_shortcut(node, slot) && !stays_float(*input)))
        input = decoded(input, precision, node);
      ++slot;
    }
    if (layer) inputs[1] = decoded_weights(node, precision);
    graph_.change(node, node.op, std::move(inputs));
  }

  Graph& graph_;
  const Scheme& scheme_;
  std::vector<ValueRange> ranges_;
  std::vector<std::optional<Precision>> layers_;
  std::vector<State> states_;                                                 // By value id.
  std::map<std::tuple<int, int, DType>, std::vector<Value*>> coded_weights_;  // Codes and scales.
};

}  // namespace

void insert_quantization(Graph& graph, const Scheme& scheme, std::span<const Magnitude> inputs) {
  Encoder(graph, scheme, inputs).run();
}

}  // namespace camshaft::passes
