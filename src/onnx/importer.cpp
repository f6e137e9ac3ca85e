#include "onnx/importer.h"

#include <algorithm>
#include <unordered_set>

#include "onnx/node_order.h"
#include "onnx/tensor_data.h"
#include "onnx/unknown.h"

namespace camshaft::onnx {
namespace {

/// Functions that call each other twice over would otherwise expand without end.
constexpr int64_t most_nodes_in_calls = 1'000'000;

/// Text from the model without the quotes, for names that are nearly always plain words.
std::string escaped(std::string_view text) {
  const std::string quoted = in_quotes(text);
  return quoted.substr(1, quoted.size() - 2);
}

int64_t opset_of(const NodeProto& node, const Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  return found != opsets.end() ? found->second : 0;
}

/// Null unless the name has been given its meaning.
Item meaning_of(std::string_view name, Scope& scope) {
  Scope* owner = scope.owner_of(name);
  return owner != nullptr && owner->items.contains(name) ? owner->items[name] : nullptr;
}

/// Empty for what has no type.
std::string type_text(const Item& item) {
  if (const auto* computed = as<Computed>(item)) return computed->value->type.str();
  if (const auto* constant = as<Constant>(item)) return describe(constant->tensor);
  if (const auto* symbolic = as<Symbolic>(item)) return symbolic->type.str();
  if (const auto* listed = as<Listed>(item)) return fmt::format("sequence of {}", listed->members.size());
  return as<Held>(item) != nullptr ? as<Held>(item)->type.str() : "";
}

/// Every error that leaves a node begins so, and keeps that on its way out through the nodes around it.
bool names_node(const Error& error) { return std::string_view(error.what()).starts_with("node \""); }

void list_inputs(Error& error, const NodeProto& node, Scope& scope) {
  size_t width = 0;
  for (const std::string_view input : node.inputs) width = std::max(width, escaped(input).size());
  for (const std::string_view input : node.inputs) {
    if (const std::string type = type_text(meaning_of(input, scope)); !type.empty())
      error.detail(fmt::format("{:{}}  {}", escaped(input), width, type));
  }
}

/// Traces what a lowering could not know back to the node's inputs.
Postponement needs_behind(const Unknown& unknown, std::span<Value* const> inputs) {
  std::unordered_set<const Value*> reached;
  for (std::vector<const Value*> open = {unknown.value()}; !open.empty();) {
    const Value* value = open.back();
    open.pop_back();
    if (reached.insert(value).second && value->producer != nullptr && std::ranges::count(inputs, value) == 0)
      open.insert(open.end(), value->producer->inputs.begin(), value->producer->inputs.end());
  }
  Postponement postponement;
  const auto ask = [&](flow::Need need, bool only_reached) {
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (inputs[k] == nullptr || (only_reached && !reached.contains(inputs[k]))) continue;
      const bool is_known =
          need == flow::Need::elements ? inputs[k]->constant.has_value() : is_static(inputs[k]->shape());
      if (!is_known) postponement.needs.emplace_back(k, need);
    }
  };
  const bool is_of_input = std::ranges::count(inputs, unknown.value()) > 0;
  const flow::Need sizes =
      unknown.part() == Unknown::Part::ones && is_of_input ? flow::Need::ones : flow::Need::shape;
  ask(unknown.part() == Unknown::Part::elements ? flow::Need::elements : sizes, true);
  if (postponement.needs.empty()) ask(flow::Need::shape, false);  // It follows from their sizes, then.
  return postponement;
}

/// Credits instructions to a node while it is being lowered.
class Credit {
 public:
  Credit(Assembler& program, std::string origin)
      : program_(program), outer_(program.credit(std::move(origin))) {}
  Credit(const Credit&) = delete;
  Credit& operator=(const Credit&) = delete;
  ~Credit() { program_.credit(std::move(outer_)); }

 private:
  Assembler& program_;
  std::string outer_;
};

}  // namespace

Scope* Scope::owner_of(std::string_view name) {
  Scope* scope = this;
  while (scope != nullptr && !scope->items.contains(name) && !scope->initializers.contains(name))
    scope = scope->outer;
  return scope;
}

Items Importer::lower_graph(const GraphProto& graph, Scope& scope, const Reporter& reporter) {
  require(scope.depth <= deepest_nesting, "functions and subgraphs nest deeper than the limit of {}",
          deepest_nesting);
  for (const TensorProto& tensor : graph.initializers) {
    require(scope.initializers.emplace(tensor.name, &tensor).second, "two initializers are named {}",
            in_quotes(tensor.name));
  }
  std::vector<std::string_view> results;
  for (const ValueInfo& output : graph.outputs) results.push_back(output.name);
  const auto is_given = [&](std::string_view name) { return scope.owner_of(name) != nullptr; };
  return lower_nodes(graph, node_order(graph, is_given), results, scope, reporter);
}

Items Importer::lower_nodes(const GraphProto& graph, std::span<const size_t> nodes,
                            std::span<const std::string_view> results, Scope& scope,
                            const Reporter& reporter) {
  const Item postponed_item = item_of(Postponed{});
  const auto is_postponed = [&](std::string_view name) { return meaning_of(name, scope) == postponed_item; };
  std::vector<size_t> postponed;
  Needs needs;
  for (size_t done = 0; const size_t index : nodes) {
    reporter.progress("reading the model", done++, nodes.size());
    const NodeProto& node = graph.nodes[index];
    const bool waits = !postponed.empty() && std::ranges::any_of(names_read(node), is_postponed);
    ledger_.effort += waits ? 1 : effort_of_lowering;
    if (!waits && lower_node(node, scope.prefix + node_name(graph, index), scope, needs)) continue;
    postponed.push_back(index);
    for (const std::string_view output : node.outputs) scope.items[output] = postponed_item;
  }
  if (!postponed.empty()) defer(graph, std::move(postponed), needs, results, scope);

  Items items;
  for (const std::string_view name : results) items.push_back(find(name, scope));
  return items;
}

bool Importer::lower_node(const NodeProto& node, const std::string& name, Scope& scope, Needs& needs) {
  const std::string place = fmt::format("node {} ({}, opset {})", in_quotes(name), escaped(node.op_type),
                                        opset_of(node, scope.opsets));
  const Credit credit(program_, place);
  Items results;
  try {
    results = dispatch(node, name, scope);
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      const std::string_view output = node.outputs[k];
      if (output.empty()) continue;
      require(k < results.size() && results[k] != nullptr, "the operator has no output {}", k);
      require(scope.owner_of(output) != &scope, "its output {} is also an input or an initializer",
              in_quotes(output));
    }
  } catch (const Postponement& postponement) {
    for (const auto& [input, need] : postponement.needs)
      needs[node.inputs[input]] = std::max(needs[node.inputs[input]], need);
    return false;
  } catch (const AlreadyRefused&) {
    ledger_.refusals.survey(node, name);
    results.assign(node.outputs.size(), item_of(Refused{}));
  } catch (const Unsupported& gap) {
    ledger_.refusals.add(gap, node, name);
    ledger_.refusals.survey(node, name);
    results.assign(node.outputs.size(), item_of(Refused{}));
  } catch (Error& error) {
    if (names_node(error)) throw;
    list_inputs(error, node, scope);
    error.within(place);
    throw;
  }

  for (size_t k = 0; k < node.outputs.size(); ++k) {
    if (node.outputs[k].empty()) continue;
    const auto* computed = as<Computed>(results[k]);
    // What a function or a branch gives is known by its name out here.
    if (computed != nullptr &&
        (computed->value->name.empty() || computed->value->name.starts_with(name + "/")))
      computed->value->name = scope.prefix + std::string(node.outputs[k]);
    scope.items[node.outputs[k]] = results[k];
  }
  return true;
}

Items Importer::dispatch(const NodeProto& node, const std::string& name, Scope& scope) {
  const Definition definition = model_->definition_of(node);
  if (!definition) throw unknown_operator(node);
  require(scope.depth == 0 || ++ledger_.nodes_in_calls <= most_nodes_in_calls,
          "functions expand to more than the limit of {} nodes", most_nodes_in_calls);

  Items inputs;
  for (const std::string_view input : node.inputs)
    inputs.push_back(input.empty() ? nullptr : find(input, scope));
  Site::Setting setting = {.source = model_->source(),
                           .sizes = program_.sizes(),
                           .name = name,
                           .opset = opset_of(node, scope.opsets)};
  for (const Attribute& attribute : node.attributes) {
    const auto argument =
        std::ranges::find(scope.arguments, attribute.reference, &Surroundings::Attributes::value_type::first);
    if (attribute.reference.empty()) {
      setting.attributes.emplace_back(attribute.name, &attribute);
    } else if (argument != scope.arguments.end()) {
      setting.attributes.emplace_back(attribute.name, argument->second);
    }
  }
  if (definition.function != nullptr) return call(*definition.function, setting, inputs, scope);
  if (std::ranges::any_of(inputs, as<Refused>)) throw AlreadyRefused();
  require(setting.opset > 0 || !node.domain.empty() || definition.foreign != nullptr,
          "the model imports no opset of the default domain");
  if (definition.row == nullptr || definition.row->lower_flow == nullptr)
    return lower_on_tensors(node, definition, std::move(setting), inputs, scope);

  const auto lower = [&](const GraphProto& body, const Items& arguments) {
    return lower_body(body, arguments, name, scope);
  };
  const auto constant_bytes = [&] {
    size_t bytes = 0;
    for (const std::string_view read : names_read(node)) {
      const Item item = find(read, scope);
      const auto* computed = as<Computed>(item);
      if (computed != nullptr && computed->value->constant) bytes += computed->value->constant->bytes();
      if (const auto* constant = as<Constant>(item)) bytes += constant->tensor.bytes();
    }
    return bytes;
  };
  FlowSite site(node, setting, {model_, program_, nesting_, inputs, lower, constant_bytes});
  Items results = definition.row->lower_flow(site);
  site.check_all_read();
  return results;
}

Items Importer::lower_on_tensors(const NodeProto& node, const Definition& definition, Site::Setting setting,
                                 const Items& inputs, Scope& scope) {
  Postponement postponement;
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (is_unsettled(inputs[k])) postponement.needs.emplace_back(k, flow::Need::rank);
  }
  if (!postponement.needs.empty()) throw Postponement(postponement);

  const std::string name = setting.name;
  const Graph* const segment = &program_.graph();
  for (size_t k = 0; k < inputs.size(); ++k)
    setting.inputs.push_back(inputs[k] ? program_.value_of(inputs[k], std::string(node.inputs[k])) : nullptr);
  setting.fresh_seed = [&](std::optional<uint64_t> first) {
    return program_.value_of(
        program_.produce(flow::Seed{&node, first}, {}, flow::Type::tensor({DType::i64, {}})));
  };
  setting.lower_subgraph = [&](const GraphProto& body, const std::vector<Value*>& values) {
    Items arguments;
    for (Value* value : values) arguments.push_back(program_.made(value));
    const Items items = lower_body(body, arguments, name, scope);
    if (&program_.graph() != segment) throw unsupported("control flow in its subgraph");
    Results results;
    for (const Item& item : items) results.push_back(program_.value_of(item));
    return results;
  };

  const std::vector<Value*> values = setting.inputs;
  Site site(program_.graph(), node, std::move(setting));
  try {
    if (definition.foreign != nullptr) return call_foreign(definition.foreign->lower(node, site), inputs);
    const Results results = definition.row->lower(site);
    site.check_all_read();
    Items items(results.size());
    for (size_t k = 0; k < results.size(); ++k) {
      if (results[k] == nullptr || !site.wants(k)) continue;
      items[k] = program_.made(program_.sizes().simplified(results[k], site));
    }
    return items;
  } catch (const Unknown& unknown) {
    postponement = needs_behind(unknown, values);
    if (postponement.needs.empty()) throw;
    throw Postponement(postponement);
  }
}

Items Importer::call_foreign(ForeignCall call, const Items& inputs) {
  const std::vector<flow::Type> types = program_.outside(call.outputs);
  flow::Registers arguments;
  for (const Item& input : inputs)
    arguments.push_back(input ? program_.register_of(input) : flow::no_register);
  const flow::Registers outputs = program_.new_registers(types.size());
  program_.close_segment();  // The callee may rely on what the segment checks.
  program_.emit(flow::Call{std::move(call.callee), types}, arguments, outputs);
  Items results;
  for (size_t k = 0; k < types.size(); ++k) results.push_back(program_.hold(outputs[k], types[k]));
  return results;
}

Items Importer::call(const FunctionProto& function, const Site::Setting& caller, const Items& inputs,
                     const Scope& scope) {
  const std::vector<ValueInfo>& parameters = function.body.inputs;
  require(inputs.size() <= parameters.size(), "the function takes {} inputs, got {}", parameters.size(),
          inputs.size());
  Scope inner = {{function.opsets, caller.name + "/", caller.attributes, scope.depth + 1}};
  inner.opsets.insert(model_->proto().opsets.begin(), model_->proto().opsets.end());
  for (const Attribute& fallback : function.defaults) inner.arguments.emplace_back(fallback.name, &fallback);
  for (size_t k = 0; k < parameters.size(); ++k)
    inner.items[parameters[k].name] = k < inputs.size() ? inputs[k] : nullptr;
  return lower_graph(function.body, inner);
}

Items Importer::lower_body(const GraphProto& body, const Items& arguments, const std::string& caller,
                           Scope& scope) {
  require(body.inputs.size() == arguments.size(), "its subgraph must take {} inputs, but takes {}",
          arguments.size(), body.inputs.size());
  Scope inner = {{scope.opsets, caller + "/", scope.arguments, scope.depth + 1}, &scope};
  for (size_t k = 0; k < arguments.size(); ++k) inner.items[body.inputs[k].name] = arguments[k];
  Items results = lower_graph(body, inner);
  require(std::ranges::count(results, nullptr) == 0, "its subgraph gives an input that was left out");
  return results;
}

Item Importer::find(std::string_view name, Scope& scope) {
  Scope* owner = scope.owner_of(name);
  if (owner == nullptr) throw model_error("nothing makes tensor {}", in_quotes(name));
  if (const auto found = owner->items.find(name); found != owner->items.end()) return found->second;
  Item item;
  try {
    item =
        item_of(Constant{decode_tensor(*owner->initializers.at(name), model_->source()), std::string(name)});
  } catch (const Unsupported& gap) {
    ledger_.refusals.add(gap.subject(), "initializer " + in_quotes(name));
    item = item_of(Refused{});
  }
  return owner->items[name] = item;
}

}  // namespace camshaft::onnx
