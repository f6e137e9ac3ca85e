// The writing half of layout: turns nodes into steps, and adds a copy wherever a value's home does not serve.
#include "plan/layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/origins.h"
#include "ops/bit_cast.h"
#include "ops/map.h"
#include "ops/views.h"
#include "plan/homes.h"
#include "plan/schedule.h"

namespace camshaft::plan {
namespace {

/// Something that a step can read.
struct Source {
  Operand operand;
  Place place;

  static Source of(const Region& region) { return {region.operand(), region.place()}; }
};

/// What is known of a value once its node has been handled.
struct Held {
  std::optional<Region> region;  // Unset for a constant, and for a view that strides cannot express.
  const Value* base = nullptr;   // Such a view holds the elements of `base` at `indices`.
  Indices indices;
  int reshapes = 0;                   // How many Reshapes have gone into `indices`.
  std::vector<Region> copies;         // Made for one reader's need, and shared with the rest.
  std::optional<size_t> last_writer;  // The step that completed it.
};

bool serves(const Region& region, DType dtype, const std::optional<LayoutNeed>& need) {
  return region.type.dtype == dtype &&
         (!need || need->strength == LayoutNeed::Strength::preferred || region.suits(*need));
}

/// A BitCast as a copy between unsigned integers of its width.
void turn_into_copy(Problem& problem) {
  Operand& input = problem.inputs[0];
  const DType bits = unsigned_like(input.dtype());
  if (input.constant) {
    const auto owner = std::make_shared<const Tensor>(*input.constant);
    input.constant = Tensor::borrow(bits, owner->shape(), owner->data(), owner);
  }
  input.type.dtype = problem.output.type.dtype = bits;
  problem.op = ops::Map::copy(problem.output.type);
}

class StepWriter {
 public:
  StepWriter(const Graph& graph, const LayoutRules& rules)
      : graph_(graph),
        rules_(rules),
        homes_(choose_homes(graph, rules)),
        usual_(graph.signature().usual_sizes()),
        held_(graph.value_count()) {
    for (size_t id = 0; id < held_.size(); ++id) held_[id].region = homes_.regions[id];
    for (size_t port = 0; port < graph.outputs().size(); ++port) {
      ports_.emplace(graph.outputs()[port], port);
      if (graph.outputs()[port]->producer == nullptr) due_ports_.insert(port);
    }
  }

  Program run() && {
    for (const Node& node : graph_.nodes()) {
      if (ops::is_view(node.op)) {
        follow_view(node);
      } else if (node.op.is<ops::Concat>()) {
        fill_concat(node);
      } else if (node.op.is<Measure>()) {
        credit(node, deliver(*node.inputs[0], homes_.readings_of(node), node.origins));
      } else {
        write_step(node);
      }
      note_outputs(*node.output());
      if (const std::optional<int> stage = graph_.stage_begun_by(node)) end_stages_before(*stage);
    }
    end_stages_before(stage_ends_.size() + 1);
    Program program = {{graph_.signature(), std::move(homes_.buffers), std::move(stage_ends_)},
                       std::move(steps_)};
    mark_lives(program);
    return program;
  }

 private:
  void note_outputs(const Value& value) {
    for (auto [port, end] = ports_.equal_range(&value); port != end; ++port) due_ports_.insert(port->second);
  }

  /// Each output is delivered in the stage that makes it, so a last stage that only checks has no steps.
  void end_stages_before(size_t stage) {
    for (const size_t port : std::exchange(due_ports_, {})) {
      const Value& output = *graph_.outputs()[port];
      const std::vector<std::string> none;
      deliver(output, port_region(output.type, static_cast<int>(graph_.inputs().size() + port)),
              output.producer != nullptr ? output.producer->origins : none);
    }
    stage_ends_.resize(stage, static_cast<int>(steps_.size()));
  }

  /// A step that would write no element is left out.
  std::optional<size_t> add_step(Op op, const std::vector<Source>& inputs, const Region& output,
                                 std::vector<std::string> origins, const Value& value) {
    if (product(output.type.shape) == 0) return std::nullopt;
    Step step = {{std::move(op), {}, output.operand(), usual_}, {}, output.place(), std::move(origins)};
    step.value = value.id;
    for (const Source& input : inputs) {
      step.problem.inputs.push_back(input.operand);
      step.inputs.push_back(input.place);
    }
    if (step.problem.op.is<ops::BitCast>()) turn_into_copy(step.problem);
    steps_.push_back(std::move(step));
    return steps_.size() - 1;
  }

  [[nodiscard]] Source stored(const Value& value) const {
    return value.constant ? Source{Operand::of_constant(*value.constant)}
                          : Source::of(held_[value.id].region.value());
  }

  /// Makes sure that `target` holds `value`. Gives the step that completes it.
  std::optional<size_t> deliver(const Value& value, const Region& target,
                                const std::vector<std::string>& origins) {
    const Held& held = held_[value.id];
    if (held.region == target) return held.last_writer;
    const Value& base = held.base != nullptr ? *held.base : value;
    const Indices at = held.base != nullptr ? held.indices : counters(value.shape());
    return add_step(ops::Map{target.type, Expr::load(0, value.dtype(), at)}, {stored(base)}, target, origins,
                    value);
  }

  Source read(const Node& node, int slot) {
    const Value& value = *node.inputs[slot];
    if (value.constant) return stored(value);
    const std::optional<LayoutNeed> need = rules_.input_need(node, slot);
    const DType dtype = need ? need->dtype.value_or(value.dtype()) : value.dtype();
    Held& held = held_[value.id];
    if (held.region && serves(*held.region, dtype, need)) return Source::of(*held.region);
    for (const Region& copy : held.copies) {
      if (serves(copy, dtype, need)) return Source::of(copy);
    }

    const Packing packing = need ? Packing::to_suit(*need) : homes_.packings[value.id];
    const Region& copy = held.copies.emplace_back(packing.allocate({dtype, value.shape()}, homes_.buffers));
    deliver(value, copy, held.base != nullptr ? value.producer->origins : node.origins);
    return Source::of(copy);
  }

  void write_step(const Node& node) {
    std::vector<Source> inputs;
    inputs.reserve(node.inputs.size());
    for (int slot = 0; slot < std::ssize(node.inputs); ++slot) inputs.push_back(read(node, slot));
    Held& held = held_[node.output()->id];
    held.last_writer = add_step(node.op, inputs, held.region.value(), node.origins, *node.output());
    if (held.last_writer) steps_.back().note = node.note;
  }

  /// A node that needs no step of its own is credited to the step that completes its result.
  void credit(const Node& node, std::optional<size_t> step) {
    held_[node.output()->id].last_writer = step;
    if (step) add_origins(steps_[*step].origins, node.origins);
  }

  /// Each Reshape can multiply the length of the indices, so a long run of them is cut by a copy.
  void shorten_run(const Value& view) {
    constexpr int most_reshapes = 3;
    Held& held = held_[view.id];
    if (held.reshapes < most_reshapes) return;
    const Region copy = homes_.packings[view.id].allocate(view.type, homes_.buffers);
    held = {.region = copy, .last_writer = deliver(view, copy, view.producer->origins)};
  }

  void follow_view(const Node& node) {
    if (node.op.is<ops::Reshape>()) shorten_run(*node.inputs[0]);
    const Held& input = held_[node.inputs[0]->id];
    Held& held = held_[node.output()->id];
    if (!held.region && input.region) held.region = input.region->after(node.op);
    if (held.region) {
      credit(node, input.last_writer);
      return;
    }
    held.indices = node.nest().body.plain_indices().value();
    held.base = input.base != nullptr ? input.base : node.inputs[0];
    held.reshapes = input.reshapes + (node.op.is<ops::Reshape>() ? 1 : 0);
    if (input.base == nullptr) return;
    Indices composed;
    for (const Dim& index : input.indices) composed.push_back(index.at(held.indices));
    held.indices = std::move(composed);
  }

  void fill_concat(const Node& node) {
    std::optional<size_t> last;
    for (size_t k = 0; const Region& part : held_[node.output()->id].region.value().parts(node))
      last = std::max(last, deliver(*node.inputs[k++], part, node.origins));
    credit(node, last);
  }

  const Graph& graph_;
  const LayoutRules& rules_;
  Homes homes_;
  SharedSizes usual_;
  std::vector<Held> held_;                     // By value id.
  std::multimap<const Value*, size_t> ports_;  // Of the outputs.
  std::set<size_t> due_ports_;                 // Those made in this stage.
  std::vector<Step> steps_;
  std::vector<int> stage_ends_;
};

}  // namespace

std::vector<int> channels_last(int rank) {
  std::vector<int> order = identity_permutation(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Program lay_out(const Graph& graph, const LayoutRules& rules) { return StepWriter(graph, rules).run(); }

}  // namespace camshaft::plan
