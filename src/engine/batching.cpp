// The proof that a model keeps its rows apart.
#include "camshaft/batching.h"

#include <algorithm>
#include <variant>

#include "engine/state.h"
#include "onnx/import.h"
#include "ops/recurrence.h"
#include "ops/scan.h"
#include "ops/sort.h"
#include "ops/views.h"

namespace camshaft {
namespace {

/// Position i along `axis` belongs to row `i / run % rows`, and holds what that row alone would give.
struct RowAxis {
  int axis = 0;
  Dim run = 1;

  bool operator==(const RowAxis&) const = default;
};

/// The value is the same whatever the rows hold, and however many there are.
struct SameForAllRows {};

/// What is known of a value. A node is the first at which its rows could not be told apart.
using RowFact = std::variant<SameForAllRows, RowAxis, const Node*>;

std::optional<Dim> exact_quotient(const Dim& whole, const Dim& part) {
  const Dim quotient = whole / part;
  return quotient * part == whole ? std::optional(quotient) : std::nullopt;
}

class RowTracer {
 public:
  /// Every input of `graph` has `rows` as the size of its first axis.
  RowTracer(const Graph& graph, Dim rows) : rows_(std::move(rows)), facts_(graph.value_count()) {
    for (const Symbol& symbol : graph.signature().symbols) {
      bool varies = symbol.measured;
      symbol.formula.for_each_symbol([&](int source) { varies = varies || varies_[source]; });
      rows_.for_each_symbol([&](int number) { varies = varies || number == std::ssize(varies_); });
      varies_.push_back(varies);
    }
    for (const Value* input : graph.inputs()) facts_[input->id] = RowAxis{};
    for (const Node& node : graph.nodes()) facts_[node.output()->id] = follow(node).value_or(&node);
  }

  [[nodiscard]] const RowFact& fact_about(const Value* value) const { return facts_[value->id]; }

  /// Whether a size is the same in a stacked run as in each row's own.
  [[nodiscard]] bool is_steady(const Dim& size) const {
    bool steady = true;
    size.for_each_symbol([&](int number) { steady = steady && !varies_[number]; });
    return steady;
  }

  [[nodiscard]] bool is_steady_but_for(const Shape& shape, int axis) const {
    for (int other = 0; other < std::ssize(shape); ++other) {
      if (other != axis && !is_steady(shape[other])) return false;
    }
    return true;
  }

 private:
  static constexpr int no_axis = -1;

  [[nodiscard]] const RowAxis* rows_of(const Value* value) const {
    return std::get_if<RowAxis>(&fact_about(value));
  }

  [[nodiscard]] std::optional<RowFact> follow(const Node& node) const {
    for (const Value* input : node.inputs) {
      if (std::holds_alternative<const Node*>(fact_about(input))) return fact_about(input);
    }
    if (node.op.is<ops::Reshape>() && rows_of(node.inputs[0]) != nullptr) return follow_reshape(node);
    if (node.op.has_nest()) {
      const Nest nest = node.nest();
      return follow_loops(node, nest.expressions(), nest.extents(), nest.outer_loops());
    }
    if (const auto* recurrence = node.op.as<ops::Recurrence>()) return follow_recurrence(node, *recurrence);
    if (node.op.is<ops::Sort, ops::Scan>()) return follow_lists(node);
    return std::nullopt;
  }

  /// The distance in memory from one row to the next stays as it was.
  [[nodiscard]] std::optional<RowFact> follow_reshape(const Node& node) const {
    const RowAxis& from = *rows_of(node.inputs[0]);
    const Dim stride = from.run * product(std::span(node.inputs[0]->shape()).subspan(from.axis + 1));
    const Shape& shape = node.output()->shape();
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const std::optional<Dim> run = exact_quotient(stride, product(std::span(shape).subspan(axis + 1)));
      const std::optional<Dim> rounds = run ? exact_quotient(shape[axis], *run * rows_) : std::nullopt;
      if (rounds && is_steady(*rounds) && is_steady_but_for(shape, axis)) return RowAxis{axis, *run};
    }
    return std::nullopt;
  }

  /// A sort or a scan works along its second axis.
  [[nodiscard]] std::optional<RowFact> follow_lists(const Node& node) const {
    const RowAxis* const rows = rows_of(node.inputs[0]);
    const int axis = rows != nullptr ? rows->axis : no_axis;
    const bool is_across_rows = node.op.is<ops::Sort>() ? axis > 0 : axis == 1;
    if (is_across_rows || !is_steady_but_for(node.output()->shape(), axis)) return std::nullopt;
    return fact_about(node.inputs[0]);
  }

  [[nodiscard]] std::optional<RowFact> follow_recurrence(const Node& node,
                                                         const ops::Recurrence& recurrence) const {
    const std::span weights = std::span(node.inputs).first(recurrence.gates.size());
    if (std::ranges::any_of(weights, [&](const Value* value) { return rows_of(value) != nullptr; }))
      return std::nullopt;
    std::vector<Expr> roots;
    for (const ops::Recurrence::State& state : recurrence.states)
      roots.insert(roots.end(), {state.initial, state.next});
    std::optional<RowFact> fact =
        follow_loops(node, roots, {recurrence.rows, recurrence.units, recurrence.steps}, {0});
    constexpr int rows_in_history = 2;
    if (RowAxis* const rows = fact ? std::get_if<RowAxis>(&*fact) : nullptr) rows->axis = rows_in_history;
    return fact;
  }

  /// One of `candidates` must walk the rows of all that has rows, and its counter may serve nothing else.
  [[nodiscard]] std::optional<RowFact> follow_loops(const Node& node, const std::vector<Expr>& roots,
                                                    const Shape& extents,
                                                    const std::vector<int>& candidates) const {
    const std::vector<Expr> parts = post_order(roots);
    const auto explains = [&](const RowAxis& walk) {
      const auto is_blind = [&](const Expr& part) { return is_blind_to_rows(part, walk.axis); };
      const auto keeps = [&](const Expr& part) { return keeps_to_row(part, node, extents, walk); };
      return is_steady_but_for(extents, walk.axis) && std::ranges::all_of(roots, is_blind) &&
             std::ranges::all_of(parts, keeps);
    };
    if (explains({no_axis})) return SameForAllRows{};

    const auto source = std::ranges::find_if(node.inputs, [&](const Value* in) { return rows_of(in); });
    for (const int loop : candidates) {
      // With no such input, the node repeats one thing for every row.
      const std::optional<Dim> run =
          source != node.inputs.end() ? rows_of(*source)->run : exact_quotient(extents[loop], rows_);
      if (run && is_steady(*run) && explains({loop, *run})) return RowAxis{loop, *run};
    }
    return std::nullopt;
  }

  /// Whether `part` itself reveals neither a row's position nor the number of rows.
  [[nodiscard]] bool is_blind_to_rows(const Expr& part, int loop) const {
    if (part.kind() != Expr::Kind::integer) return true;
    return is_steady(part.dim()) && (loop == no_axis || (part.index_mask() >> loop & 1) == 0);
  }

  [[nodiscard]] bool keeps_to_row(const Expr& part, const Node& node, const Shape& extents,
                                  const RowAxis& walk) const {
    const Value* const loaded = part.kind() == Expr::Kind::load ? node.inputs[part.slot()] : nullptr;
    const RowAxis* const rows = loaded != nullptr ? rows_of(loaded) : nullptr;
    const auto walks_rows = [&](const Expr& index) {
      return walk.axis != no_axis && rows->run == walk.run &&
             loaded->shape()[rows->axis] == extents[walk.axis] &&
             index == Expr(Dim::index(walk.axis, extents[walk.axis]));
    };
    for (int k = 0; const Expr& operand : part.operands()) {
      const bool picks_row = rows != nullptr && rows->axis == k;
      if (picks_row ? !walks_rows(operand) : !is_blind_to_rows(operand, walk.axis)) return false;
      ++k;
    }
    return true;
  }

  Dim rows_;
  std::vector<bool> varies_;    // By symbol: whether it follows from the number of rows, or from data.
  std::vector<RowFact> facts_;  // By value.
};

std::string doubt_about_inputs(const Signature& signature) {
  if (signature.inputs.empty()) return "the model has no inputs";
  const NamedType& first = signature.inputs.front();
  for (const auto& [name, type] : signature.inputs) {
    if (type.shape.empty()) return fmt::format("input {} has no axes", in_quotes(name));
    if (type.shape[0] != first.type.shape[0]) {
      return fmt::format("the first axis of input {} is {}, but that of {} is {}", in_quotes(first.name),
                         first.type.shape[0], in_quotes(name), type.shape[0]);
    }
  }
  return first.type.shape[0].range().most < 2 ? "the size of the first axis is fixed at 1" : "";
}

std::string doubt_about_graph(const Graph& graph) {
  const Signature& signature = graph.signature();
  const Dim& rows = signature.inputs.front().type.shape[0];
  const RowTracer tracer(graph, rows);
  for (const auto& [name, type] : signature.inputs) {
    if (!tracer.is_steady_but_for(type.shape, 0))
      return fmt::format("input {} has the size of its first axis on another too", in_quotes(name));
  }
  for (size_t port = 0; const Value* output : graph.outputs()) {
    const std::string name = in_quotes(signature.outputs[port++].name);
    const RowFact& fact = tracer.fact_about(output);
    if (const auto* const node = std::get_if<const Node*>(&fact)) {
      const std::vector<std::string>& origins = (*node)->origins;
      return fmt::format("{} may mix rows on the way to output {}",
                         origins.empty() ? "a node" : "node " + in_quotes(origins.front()), name);
    }
    const auto* const own = std::get_if<RowAxis>(&fact);
    if (own == nullptr || *own != RowAxis{} || output->shape()[0] != rows)
      return fmt::format("the first axis of output {} is not that of the inputs", name);
  }
  return "";
}

std::string doubt_about(const Engine::State& engine) {
  if (engine.flow) return "the model has control flow, sequences, random numbers or plugins";
  if (std::string doubt = doubt_about_inputs(engine.summary.signature); !doubt.empty()) return doubt;
  return doubt_about_graph(
      onnx::import_model(engine.origin.source, engine.origin.recipe.shapes, Reporter::silent()).graph);
}

}  // namespace

Batching batching_of(const Engine& engine) {
  Batching batching = {.most_rows = Interval::unbounded, .doubt = doubt_about(engine.state())};
  for (const auto& [name, type] : engine.state().summary.signature.inputs) {
    const Interval range = type.shape.empty() ? Interval{0, 0} : type.shape[0].range();
    batching.least_rows = std::max(batching.least_rows, range.least);
    batching.most_rows = std::min(batching.most_rows, range.most);
  }
  return batching;
}

}  // namespace camshaft
