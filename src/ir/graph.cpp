#include "ir/graph.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "ir/symbol_uses.h"

namespace camshaft {
namespace {

std::vector<TensorType> types_of(std::span<Value* const> values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value* value : values) types.push_back(value->type);
  return types;
}

void link(Node& node) {
  for (Value* input : node.inputs) input->users.push_back(&node);
}

void unlink(Node& node, std::span<Value* const> inputs) {
  for (Value* input : inputs) {
    input->users.erase(std::ranges::find(input->users, &node));
  }
}

/// Lets go of weights that have been folded into others.
void release_unused_constants(std::span<Value* const> values) {
  for (Value* value : values) {
    if (value->users.empty() && value->output_uses == 0) value->constant.reset();
  }
}

std::string label(const Value& value) { return fmt::format("{}{}", value.constant ? '$' : '%', value.id); }

}  // namespace

Node* Value::only_user() const {
  const bool alone = output_uses == 0 && !users.empty() &&
                     std::ranges::adjacent_find(users, std::not_equal_to()) == users.end();
  return alone ? users[0] : nullptr;
}

std::vector<TensorType> Node::input_types() const { return types_of(inputs); }

Graph Graph::without_tensors() const {
  Graph bare;
  bare.signature_ = {.symbols = signature_.symbols, .assumptions = signature_.assumptions};
  bare.assumed_ = assumed_;
  bare.usual_ = usual_;
  bare.last_stage_ = last_stage_;
  return bare;
}

Graph Graph::clone() const {
  Graph copy(*this);
  std::vector<Value*> values;
  for (Value& value : copy.values_) values.push_back(&value);
  std::unordered_map<const Node*, Node*> nodes = {{nullptr, nullptr}};
  for (auto own = copy.nodes_.begin(); const Node& node : nodes_) {
    nodes[&node] = &*own;
    own->position = own;
    ++own;
  }

  const auto relink = [&](std::vector<Value*>& links) {
    for (Value*& link : links) link = values[link->id];
  };
  relink(copy.inputs_);
  relink(copy.outputs_);
  for (Node& node : copy.nodes_) {
    relink(node.inputs);
    relink(node.outputs);
  }
  for (Value& value : copy.values_) {
    value.producer = nodes.at(value.producer);
    for (Node*& user : value.users) user = nodes.at(user);
  }
  return copy;
}

Dim Graph::add_symbol(std::string name, Interval range, int64_t usual) {
  signature_.symbols.push_back({name, range, usual});
  usual_.push_back(usual);
  return Dim::symbol(static_cast<int>(signature_.symbols.size()) - 1, std::move(name), range);
}

Dim Graph::add_late_symbol(Symbol symbol) {
  const auto number = static_cast<int>(signature_.symbols.size());
  symbol.name += fmt::format("{}{}", symbol_number_mark, number);
  symbol.usual = std::max(symbol.range.least, std::min(symbol.usual, symbol.range.most));
  usual_.push_back(symbol.usual);
  const Symbol& added = signature_.symbols.emplace_back(std::move(symbol));
  return Dim::symbol(number, added.name, added.range);
}

Shape Graph::add_measure(Value* counts, std::vector<Symbol> symbols, std::vector<std::string> origins) {
  ensure(counts->shape() == Shape{std::ssize(symbols)} && !symbols.empty(), "{} cannot give {} sizes",
         counts->type, symbols.size());
  add(Measure{static_cast<int>(signature_.symbols.size())}, {counts}, std::move(origins));
  ++last_stage_;
  Shape sizes;
  for (Symbol& symbol : symbols) {
    symbol.measured = true;
    symbol.stage = last_stage_;
    if (symbol.most) symbol.range.most = std::min(symbol.range.most, symbol.most->range().most);
    sizes.push_back(add_late_symbol(std::move(symbol)));
  }
  return sizes;
}

Dim Graph::add_derived(std::string_view name, const Expr& formula, Interval range,
                       std::optional<int64_t> usual) {
  Symbol symbol = {.name = std::string(name), .range = range, .formula = Formula(formula)};
  symbol.formula.for_each_symbol(
      [&](int number) { symbol.stage = std::max(symbol.stage, signature_.symbols[number].stage); });
  symbol.usual = usual && symbol.stage > 0 ? *usual : symbol.formula.evaluate(usual_);
  return add_late_symbol(std::move(symbol));
}

void Graph::set_usual(const Sizes& sizes) {
  for (size_t number = 0; number < usual_.size(); ++number) {
    Symbol& symbol = signature_.symbols[number];
    if (symbol.most) {
      symbol.usual = usual(*symbol.most);
    } else if (symbol.stage == 0) {
      symbol.usual = symbol.formula.empty() ? sizes.at(number) : symbol.formula.evaluate(usual_);
    }
    usual_[number] = symbol.usual = std::max(symbol.range.least, std::min(symbol.usual, symbol.range.most));
  }
}

void Graph::set_stages(std::span<const int> stages) {
  for (size_t number = 0; number < stages.size(); ++number) signature_.symbols[number].stage = stages[number];
  for (Assumption& assumption : signature_.assumptions)
    assumption.stage = signature_.stage_of(assumption.slack);
}

void Graph::for_each_late_symbol(const Node& node, const std::function<void(int)>& visit) const {
  if (last_stage_ == 0) return;
  std::string text = node.op.str() + node.output()->type.str();
  for (const Value* input : node.inputs) text += input->type.str();
  std::ranges::for_each(late_symbols_in(text, signature_), visit);
}

void Graph::assume(const Dim& slack, std::string message) {
  if (proven_at_most(0, slack)) return;
  require(!proven_less(slack, 0), "{}", message);
  if (assumed_.insert(slack).second)
    signature_.assumptions.push_back({slack, std::move(message), signature_.stage_of(slack)});
}

Value* Graph::add_value(TensorType type) {
  require(type.rank() <= max_rank, "a tensor has {} axes, and the limit is {}", type.rank(), max_rank);
  return &values_.emplace_back(Value{.id = static_cast<int>(values_.size()), .type = std::move(type)});
}

Value* Graph::add_input(std::string name, TensorType type) {
  Value* value = inputs_.emplace_back(add_value(type));
  value->name = name;
  signature_.inputs.push_back({std::move(name), std::move(type)});
  return value;
}

Value* Graph::add_constant(Tensor tensor) {
  Value* value = add_value(type_of(tensor));
  value->constant = std::move(tensor);
  return value;
}

Value* Graph::add(Op op, std::vector<Value*> inputs, std::vector<std::string> origins, Node* before) {
  Value* output = add_value(op.infer(types_of(inputs)));
  const auto position = nodes_.insert(before != nullptr ? before->position : nodes_.end(),
                                      {std::move(op), std::move(inputs), {output}, std::move(origins), {}});
  position->position = position;
  output->producer = &*position;
  link(*position);
  return output;
}

void Graph::add_output(std::string name, Value* value) {
  outputs_.push_back(value);
  ++value->output_uses;
  signature_.outputs.push_back({std::move(name), value->type});
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it edits this graph through the node.
void Graph::change(Node& node, Op op, std::vector<Value*> inputs) {
  const std::vector<Value*> former = std::exchange(node.inputs, std::move(inputs));
  node.op = std::move(op);
  unlink(node, former);
  link(node);
  release_unused_constants(former);
}

void Graph::replace_uses(Value* from, Value* to) {
  ensure(from->shape() == to->shape(), "{} cannot stand in for {}", to->type, from->type);
  for (Node* user : std::exchange(from->users, {})) {
    *std::ranges::find(user->inputs, from) = to;
    to->users.push_back(user);
  }
  for (size_t port = 0; from->output_uses > 0 && port < outputs_.size(); ++port) {
    if (outputs_[port] == from) set_output(port, to);
  }
  if (to->name.empty()) to->name = from->name;
}

void Graph::set_output(size_t port, Value* value) {
  --outputs_[port]->output_uses;
  outputs_[port] = value;
  ++value->output_uses;
}

void Graph::erase(Node& node) {
  for (Value* output : node.outputs) {
    ensure(output->users.empty() && output->output_uses == 0, "a {} that is still read was erased",
           node.op.name());
    output->producer = nullptr;
  }
  unlink(node, node.inputs);
  release_unused_constants(node.inputs);
  nodes_.erase(node.position);
}

void Graph::sweep() {
  const auto is_read = [](const Value* value) { return !value->users.empty() || value->output_uses > 0; };
  for (auto after = nodes_.end(); after != nodes_.begin();) {
    Node& node = *std::prev(after);
    if (std::ranges::any_of(node.outputs, is_read) || node.op.is<Measure>()) {
      --after;
    } else {
      erase(node);
    }
  }
}

std::optional<int> Graph::stage_begun_by(const Node& node) const {
  const auto stage_after = [&](const Node& other) {
    const auto* measure = other.op.as<Measure>();
    return measure != nullptr ? std::optional(signature_.symbols[measure->first_symbol].stage) : std::nullopt;
  };
  const std::optional<int> stage = stage_after(node);
  const auto next = std::next(node.position);
  return stage && (next == nodes_.end() || stage_after(*next) != stage) ? stage : std::nullopt;
}

std::string Graph::str() const {
  std::string text;
  for (const Value* input : inputs_)
    text += fmt::format("{}: {} = input {}\n", label(*input), input->type, in_quotes(input->name));
  for (const Node& node : nodes_) {
    std::vector<std::string> operands;
    for (const Value* input : node.inputs) operands.push_back(label(*input));
    text += fmt::format("{}: {} = ({}) {}\n", label(*node.output()), node.output()->type,
                        join(operands, ", "), node.op);
  }
  for (size_t port = 0; port < outputs_.size(); ++port)
    text += fmt::format("output {} = {}\n", in_quotes(signature_.outputs[port].name), label(*outputs_[port]));
  return text;
}

}  // namespace camshaft
