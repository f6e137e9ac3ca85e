#include "onnx/assembler.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/error.h"
#include "onnx/open_sizes.h"
#include "ops/quantize.h"

namespace camshaft::onnx {
namespace {

using flow::is_given;
using flow::Register;
using flow::Registers;
using flow::Type;

/// What a size is tuned for when nothing hints at it.
constexpr int64_t size_by_default = 16;

Dim with_symbols(const Dim& size, const std::function<Dim(int)>& replacement) {
  if (size.is_constant()) return size;
  return size.substitute([&](const Atom& atom) {
    return atom.kind == Atom::Kind::symbol ? std::optional(replacement(atom.number)) : std::nullopt;
  });
}

void change_sizes(std::vector<Expr>& elements, const std::function<Dim(const Dim&)>& change) {
  for (Expr& element : elements) {
    element = rewrite(element, [&](const Expr& part) {
      return part.kind() == Expr::Kind::integer ? Expr(change(part.dim())) : part;
    });
  }
}

/// Each segment that reads such weights gets their codes, as it gets any constant.
const Node* dequantization_of_weights(const Item& item) {
  const auto* computed = as<Computed>(item);
  const Node* node = computed != nullptr ? computed->value->producer : nullptr;
  const auto is_constant = [](const Value* input) { return input->constant.has_value(); };
  return node != nullptr && node->op.is<ops::Dequantize>() && std::ranges::all_of(node->inputs, is_constant)
             ? node
             : nullptr;
}

void sweep(Draft& draft) {
  draft.segment->graph.sweep();
  for (Value* constant : draft.constants) {
    if (constant->users.empty() && constant->output_uses == 0) constant->constant.reset();
  }
}

/// A runner reveals what it measured only in the shapes of outputs, so some sizes need an empty one.
void reveal_sizes(flow::Segment& segment, Registers& outputs) {
  Graph& graph = segment.graph;
  std::set<int> revealed;
  for (const Value* output : graph.outputs()) {
    for (const Dim& size : output->shape())
      size.for_each_symbol([&](int number) { revealed.insert(number); });
  }
  for (int number = 0; number < std::ssize(segment.symbols); ++number) {
    const Symbol& symbol = graph.signature().symbols[number];
    if (segment.symbols[number] == flow::Segment::private_symbol || symbol.stage == 0 ||
        revealed.contains(number))
      continue;
    const Dim size = Dim::symbol(number, symbol.name, symbol.range);
    const auto nothing = [](ops::Operands&, const Indices&) { return Expr(Dim(0)); };
    graph.add_output(symbol.name, ops::Builder(graph).map({DType::i64, {0, max(size, -size)}}, nothing));
    outputs.push_back(flow::no_register);
  }
}

/// A branch is tuned for sizes at which it can run, which the usual ones need not be.
void choose_workable_sizes(Graph& graph) {
  const std::vector<Symbol>& symbols = graph.signature().symbols;
  std::vector<int> given;
  for (int number = 0; number < std::ssize(symbols); ++number) {
    if (is_given(symbols[number])) given.push_back(number);
  }
  const std::optional<Sizes> sizes = workable_sizes(graph.signature(), given);
  const auto is_in_range = [&](int number) {
    return (*sizes)[number] >= symbols[number].range.least && (*sizes)[number] <= symbols[number].range.most;
  };
  if (sizes && std::ranges::all_of(given, is_in_range)) graph.set_usual(*sizes);
}

/// Works backwards through a program, giving each segment the outputs that are read and dropping what is
/// idle.
class Finisher {
 public:
  Finisher(std::list<Draft>& drafts, flow::Program& program) : is_read_(program.register_count) {
    for (Draft& draft : drafts) drafts_[draft.segment.get()] = &draft;
    for (const Register result : program.results) is_read_[result] = true;
    finish(program.body);
  }

 private:
  void finish(flow::Block& block) {
    flow::Block kept;
    for (flow::Instruction& instruction : std::views::reverse(block)) {
      const auto* run = std::get_if<flow::Run>(&instruction.action);
      if (run != nullptr && !finish(*drafts_.at(run->segment.get()), instruction)) continue;
      for (flow::Block* inner : instruction.blocks()) finish(*inner);
      for (const Register input : instruction.inputs) {
        if (input != flow::no_register) is_read_[input] = true;
      }
      kept.push_back(std::move(instruction));
    }
    std::ranges::reverse(kept);
    block = std::move(kept);
  }

  /// False if the segment has nothing to do.
  bool finish(Draft& draft, flow::Instruction& run) const {
    flow::Segment& segment = *draft.segment;
    Graph& graph = segment.graph;
    for (Value* value : draft.exports) {
      if (!is_read_[draft.registers.at(value)]) continue;
      graph.add_output(value->name, value);
      run.outputs.push_back(draft.registers.at(value));
    }
    segment.symbols.resize(graph.signature().symbols.size(), flow::Segment::private_symbol);
    reveal_sizes(segment, run.outputs);
    sweep(draft);
    for (size_t port = 0; port < draft.inputs.size(); ++port)
      run.inputs.push_back(graph.inputs()[port]->users.empty() ? flow::no_register : draft.inputs[port]);
    choose_workable_sizes(graph);
    segment.signature = graph.signature();
    return !run.outputs.empty() || !segment.signature.assumptions.empty() ||
           !std::ranges::all_of(segment.signature.symbols, is_given);
  }

  std::unordered_map<const flow::Segment*, Draft*> drafts_;
  std::vector<bool> is_read_;
};

}  // namespace

Assembler::Assembler(std::vector<Symbol> symbols)
    : open_(&drafts_.emplace_back()), symbols_(std::move(symbols)) {
  for (const Symbol& given : symbols_) usual_.push_back(given.usual);
}

Item Assembler::made(Value* value) {
  if (value->constant) open_->constants.push_back(value);
  return item_of(Computed{open_, value});
}

Value* Assembler::value_of(const Item& item, const std::string& name) {
  if (const auto* computed = as<Computed>(item); computed != nullptr && computed->draft == open_)
    return computed->value;
  if (const auto known = open_->items.find(item); known != open_->items.end()) return known->second;
  if (const Node* weights = dequantization_of_weights(item)) {
    std::vector<Value*> inputs;
    for (const Value* input : weights->inputs)
      inputs.push_back(bring_in(item_of(Constant{input->constant.value(), input->name}), name));
    return open_->items[item] = graph().add(weights->op, std::move(inputs), weights->origins);
  }
  return open_->items[item] = bring_in(unwrapped(detached(item)), name);
}

Value* Assembler::bring_in(const Item& item, const std::string& name) {
  if (const auto* constant = as<Constant>(item)) {
    Value* value = open_->constants.emplace_back(graph().add_constant(constant->tensor));
    value->name = constant->name;
    return value;
  }
  if (const auto* symbolic = as<Symbolic>(item)) {
    std::vector<Expr> elements = symbolic->elements;
    change_sizes(elements, [&](const Dim& size) { return inside(size); });
    ops::Builder builder(graph());
    return tensor_of(builder, symbolic->type, elements);
  }
  const auto* held = as<Held>(item);
  if (held == nullptr || !held->type.is_settled())
    throw model_error("it needs a tensor, but got {}", type_of(item));
  Value*& value = open_->values[held->where];
  if (value == nullptr) {
    TensorType type = {*held->type.dtype, {}};
    for (const std::optional<Dim>& size : held->type.pattern()) type.shape.push_back(inside(size.value()));
    value = graph().add_input(name, std::move(type));
    open_->inputs.push_back(held->where);
    open_->registers[value] = held->where;
  }
  return value;
}

Dim Assembler::symbol(int number) const {
  return Dim::symbol(number, symbols_[number].name, symbols_[number].range);
}

Dim Assembler::inside(const Dim& size) {
  return with_symbols(size, [&](int number) {
    const auto [local, is_new] = open_->symbols.try_emplace(number);
    if (is_new) {
      std::vector<int>& numbers = open_->segment->symbols;
      numbers.resize(graph().signature().symbols.size(), flow::Segment::private_symbol);
      numbers.push_back(number);
      const Symbol& given = symbols_[number];
      local->second = graph().add_symbol(given.name, given.range, given.usual);
    }
    return local->second;
  });
}

Dim Assembler::outside(Draft& draft, const Dim& size) {
  return with_symbols(size, [&](int local) {
    const std::vector<Symbol>& own = draft.segment->graph.signature().symbols;
    std::vector<int>& numbers = draft.segment->symbols;
    numbers.resize(own.size(), flow::Segment::private_symbol);
    if (numbers[local] == flow::Segment::private_symbol) {
      if (&draft == open_) close_segment();
      const std::string& name = own[local].name;
      numbers[local] =
          number_of(new_symbol(name.substr(0, name.find('@')), own[local].range, own[local].usual));
    }
    return symbol(numbers[local]);
  });
}

Type Assembler::outside(Draft& draft, Type type) {
  if (!type.is_uniform()) return type;
  for (std::optional<Dim>& size : type.pattern()) {
    if (size) size = outside(draft, *size);
  }
  return type;
}

std::vector<Type> Assembler::outside(std::vector<Type> types) {
  Draft& draft = *open_;
  for (Type& type : types) type = outside(draft, std::move(type));
  return types;
}

Item Assembler::detached(const Item& item) {
  if (as<Refused>(item) != nullptr) throw AlreadyRefused();
  const auto* computed = as<Computed>(item);
  return computed != nullptr ? detached(*computed->draft, computed->value) : item;
}

Item Assembler::detached(Draft& draft, Value* value) {
  if (value->constant) return item_of(Constant{*value->constant, value->name});
  if (std::optional<std::vector<Expr>> elements = draft.sizes.elements(value)) {
    change_sizes(*elements, [&](const Dim& size) { return outside(draft, size); });
    return item_of(Symbolic{value->type, *std::move(elements)});
  }
  return item_of(
      Held{register_of(item_of(Computed{&draft, value})), outside(draft, Type::tensor(value->type))});
}

Type Assembler::type_of(const Item& item) {
  if (const auto* computed = as<Computed>(item))
    return outside(*computed->draft, Type::tensor(computed->value->type));
  if (const auto* constant = as<Constant>(item)) return Type::tensor(camshaft::type_of(constant->tensor));
  if (const auto* symbolic = as<Symbolic>(item)) return Type::tensor(symbolic->type);
  if (const auto* held = as<Held>(item)) return held->type;
  if (item == nullptr) return Type::absent();
  const auto* listed = as<Listed>(item);
  if (listed == nullptr) throw AlreadyRefused();
  Type type = Type::empty_sequence(listed->dtype);
  for (const Item& member : listed->members) type = either(type, type_of(member).as_sequence());
  return type;
}

Register Assembler::register_of(const Item& item) {
  if (const auto* held = as<Held>(item)) return held->where;
  if (as<Symbolic>(item) != nullptr) return register_of(made(value_of(item)));
  if (const auto* computed = as<Computed>(item); computed != nullptr && !computed->value->constant) {
    Draft& draft = *computed->draft;
    if (!draft.registers.contains(computed->value)) {
      draft.registers[computed->value] = new_register();
      draft.exports.push_back(computed->value);
      if (&draft == open_) close_segment();
    }
    return draft.registers[computed->value];
  }
  const Register where = new_register();
  if (const auto* listed = as<Listed>(item)) {
    emit(flow::Collect{}, registers_of(listed->members), {where});
  } else if (item == nullptr) {
    emit(flow::Move{}, {flow::no_register}, {where});
  } else {
    emit(flow::Load{std::get<Constant>(*detached(item)).tensor}, {}, {where});
  }
  return where;
}

Registers Assembler::registers_of(const Items& items) {
  // What the open segment must work out goes in before anything closes it.
  Items ready = items;
  for (Item& item : ready) {
    if (as<Symbolic>(item) != nullptr) item = made(value_of(item));
  }
  Registers registers;
  for (const Item& item : ready) registers.push_back(register_of(item));
  return registers;
}

Dim Assembler::integer_of(const Item& item, std::string_view name) {
  const Item plain = detached(item);
  const Type type = type_of(plain);
  require(!type.dtype || !is_float(*type.dtype), "the {} cannot be {}", name, type);
  if (as<Held>(plain) == nullptr) {
    const Value* value = value_of(item);
    require(product(value->shape()) == 1, "the {} must be one element, got {}", name, type);
    if (const std::optional<Dim> known = sizes().to_dim(sizes().elements(value).value()[0]))
      return outside(*known);
  }
  const Register where = register_of(plain);
  const Interval any = {-Symbol::farthest, Symbol::farthest};
  Dim read = new_symbol(name, type.dtype == DType::boolean ? Interval{0, 1} : any, 1);
  emit(flow::ReadScalar{number_of(read)}, {where});
  return read;
}

Item Assembler::unwrapped(const Item& item) {
  const auto* held = as<Held>(item);
  if (held == nullptr || !held->type.may_be_absent) return item;
  Type type = held->type;
  type.may_be_absent = false;
  require(type.may_be_tensor || type.may_be_sequence, "the optional is empty");
  return produce(flow::Unwrap{}, {held->where}, std::move(type));
}

Item Assembler::hold(Register where, Type type, std::optional<int> first_unread) {
  const int first = first_unread.value_or(symbol_count());
  for (int axis = 0; type.is_settled() && axis < std::ssize(type.pattern()); ++axis) {
    std::optional<Dim>& size = type.pattern()[axis];
    if (!size) size = new_symbol("size", {}, size_by_default);
    if (flow::uses_symbols_from(*size, first)) emit(flow::ReadSize{number_of(*size), axis}, {where});
  }
  return item_of(Held{where, std::move(type)});
}

Registers Assembler::new_registers(size_t count) {
  Registers registers(count);
  std::ranges::generate(registers, [&] { return new_register(); });
  return registers;
}

Dim Assembler::new_symbol(std::string_view name, Interval range, int64_t usual) {
  usual_.push_back(std::max(range.least, std::min(usual, range.most)));
  symbols_.push_back({fmt::format("{}#{}", name, symbols_.size()), range, usual_.back()});
  return symbol(symbol_count() - 1);
}

void Assembler::emit(flow::Action action, Registers inputs, Registers outputs) {
  block_.push_back({std::move(action), std::move(inputs), std::move(outputs), origin_});
}

Item Assembler::produce(flow::Action action, Registers inputs, Type type) {
  const Register where = new_register();
  emit(std::move(action), std::move(inputs), {where});
  return hold(where, std::move(type));
}

void Assembler::close_segment() {
  block_.push_back({flow::Run{open_->segment}});
  open_ = &drafts_.emplace_back();
}

flow::Block Assembler::block(const std::function<void()>& fill) {
  close_segment();
  flow::Block outer = std::exchange(block_, {});
  const auto leave = [&] {
    close_segment();
    return std::exchange(block_, std::move(outer));
  };
  try {
    fill();
  } catch (...) {
    leave();
    throw;
  }
  return leave();
}

Graph Assembler::finish_straight() && {
  sweep(*open_);
  return std::move(graph());
}

flow::Program Assembler::finish(size_t input_count, Registers results) && {
  flow::Program program = {.results = std::move(results), .input_count = static_cast<int>(input_count)};
  close_segment();
  program.body = std::move(block_);
  program.register_count = register_count_;
  program.symbol_count = symbol_count();
  const Finisher finisher(drafts_, program);
  flow::plan_lifetimes(program);
  return program;
}

Item scalar_item(DType dtype, const Dim& value) {
  return item_of(Symbolic{{dtype, {}}, {Expr(value).cast_to(dtype)}});
}

}  // namespace camshaft::onnx
