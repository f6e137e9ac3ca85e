#include "onnx/import.h"

#include <algorithm>
#include <unordered_set>

#include "onnx/importer.h"
#include "onnx/node_order.h"
#include "onnx/open_sizes.h"
#include "onnx/survey.h"
#include "onnx/tensor_data.h"

namespace camshaft::onnx {
namespace {

using flow::Type;
using Ranges = std::map<std::string, ShapeRange>;

struct Inputs {
  flow::Interface interface;
  std::vector<int> guessed;  // The symbols for which the caller gave no usual size.
};

/// An input of an unsupported type is given none at all.
Inputs declare_inputs(const GraphProto& main, Axes axes, const Ranges& ranges, const Sizes& usual,
                      Refusals& refusals) {
  const std::vector<ValueInfo> inputs = true_inputs(main);
  const auto is_plain = [&](const ValueInfo& input) {
    const bool has_range = ranges.contains(std::string(input.name));
    if (!input.is_sequence && !input.is_optional) return input.shape || has_range;
    if (!has_range) return false;
    throw argument_error("a shape was given for {}, which is not a plain tensor", in_quotes(input.name))
        .hint("leave it out: the sizes in sequences and optionals stay as the model declares them");
  };
  std::vector<ValueInfo> plain;
  std::ranges::copy_if(inputs, std::back_inserter(plain), is_plain);
  for (ValueInfo& input : plain) {
    if (axes == Axes::tied_by_name || !input.shape) continue;
    for (Dimension& axis : *input.shape) axis.name = {};
  }
  Graph graph;
  InputShapes declared = declare_sizes(graph, plain, ranges, usual);

  Inputs result = {.guessed = std::move(declared.guessed)};
  auto shape = declared.shapes.begin();
  for (const ValueInfo& input : inputs) {
    auto& [name, type] = result.interface.inputs.emplace_back(flow::Parameter{std::string(input.name)});
    const Shape* own = is_plain(input) ? &*shape++ : nullptr;
    try {
      type = own != nullptr ? Type::tensor(graph.add_input(name, {dtype_of(input), *own})->type)
                            : type_declared_by(input);
    } catch (const Unsupported& gap) {
      refusals.add(gap.subject(), "input " + in_quotes(name));
    } catch (Error& error) {
      error.within("input " + in_quotes(name));
      throw;
    }
  }
  result.interface.given = graph.signature();
  return result;
}

struct Lowered {
  Imported imported;
  Signature opening;  // Of the first segment, whose first symbols are those of the inputs.
  std::vector<int> guessed;
  std::vector<std::string> warnings;
};

/// Lowers a model's main graph, between its inputs and its outputs.
class MainGraph {
 public:
  MainGraph(const std::shared_ptr<const Model>& model, Axes axes, const Ranges& ranges, const Sizes& usual)
      : model_(model),
        main_(model->proto().graph),
        ledger_(*model),
        inputs_(declare_inputs(main_, axes, ranges, usual, ledger_.refusals)),
        program_(inputs_.interface.given.symbols) {
    // Preparing variants may make the model a few times as large.
    ledger_.effort_for_variants = Importer::effort_of_lowering * (4 * node_count(model->proto()) + 512);
  }

  Lowered lower(const Reporter& reporter) && {
    require(!main_.outputs.empty(), "the model has no outputs");
    const Graph& opening = program_.graph();
    Scope scope = bind_inputs();
    const Items results =
        outputs_among(Importer(model_, program_, ledger_).lower_graph(main_, scope, reporter));
    if (!ledger_.refusals.empty()) throw ledger_.refusals.error();

    Lowered lowered = {.opening = opening.signature(), .guessed = std::move(inputs_.guessed)};
    flow::Interface& interface = inputs_.interface;
    const auto is_tensor = [](const Item& item) {
      return as<Listed>(item) == nullptr && (as<Held>(item) == nullptr || as<Held>(item)->type.is_settled());
    };
    if (program_.is_straight() && interface.inputs.size() == interface.given.inputs.size() &&
        std::ranges::all_of(results, is_tensor) && std::ranges::none_of(declared_, &ValueInfo::is_optional)) {
      for (size_t port = 0; port < results.size(); ++port) {
        Value* value = program_.value_of(results[port]);
        add_output(declared_[port], Type::tensor(value->type));
        program_.graph().add_output(interface.outputs[port].name, value);
      }
      lowered.imported.graph = std::move(program_).finish_straight();
    } else {
      const flow::Registers outputs = program_.registers_of(results);
      const auto given = static_cast<int>(interface.given.symbols.size());
      for (size_t port = 0; port < results.size(); ++port)
        add_output(declared_[port], program_.type_of(results[port]).without_symbols_from(given));
      lowered.imported.program = std::move(program_).finish(interface.inputs.size(), outputs);
    }
    lowered.imported.interface = std::move(interface);
    lowered.warnings = std::move(warnings_);
    return lowered;
  }

  Survey survey(const Reporter& reporter) && {
    Scope scope = bind_inputs();
    const Items results = Importer(model_, program_, ledger_).lower_graph(main_, scope, reporter);
    Survey found = {std::move(inputs_.interface)};
    for (const auto& [name, item] : scope.items) {
      const auto* computed = as<Computed>(item);
      if (computed != nullptr && computed->value->constant)
        found.constants.emplace(name, *computed->value->constant);
      if (const auto* constant = as<Constant>(item)) found.constants.emplace(name, constant->tensor);
    }
    for (size_t port = 0; const Item& result : results) {
      found.interface.outputs.push_back(
          {std::string(main_.outputs[port++].name),
           as<Refused>(result) != nullptr ? Type::anything() : program_.type_of(result)});
    }
    return found;
  }

 private:
  static int64_t node_count(const ModelProto& model) {
    int64_t count = std::ssize(model.graph.nodes);
    for (const FunctionProto& function : model.functions) count += std::ssize(function.body.nodes);
    return count;
  }

  /// The first segment takes the symbols and the plain inputs in their order, as a model on its own does.
  Scope bind_inputs() {
    for (int number = 0; number < program_.symbol_count(); ++number) program_.inside(program_.symbol(number));
    Scope scope = {{model_->proto().opsets}};
    for (const auto& [name, type] : inputs_.interface.inputs) {
      const flow::Register where = program_.new_register();
      const Item item = type == Type() ? item_of(Refused{}) : item_of(Held{where, type});
      require(scope.items.emplace(name, item).second, "two inputs are named {}", in_quotes(name));
      if (type.is_settled()) program_.value_of(item, name);
    }
    return scope;
  }

  /// Ports are bound by name, so one that is listed twice counts once.
  Items outputs_among(const Items& results) {
    std::unordered_set<std::string_view> listed;
    Items outputs;
    for (size_t port = 0; port < results.size(); ++port) {
      const ValueInfo& output = main_.outputs[port];
      if (!listed.insert(output.name).second || as<Refused>(results[port]) != nullptr) continue;
      try {
        if (output.element_type != 0 || !output.container.empty()) dtype_of(output);
      } catch (const Unsupported& gap) {
        ledger_.refusals.add(gap.subject(), "output " + in_quotes(output.name));
      }
      declared_.push_back(output);
      outputs.push_back(results[port]);
    }
    return outputs;
  }

  void add_output(const ValueInfo& info, Type type) {
    if (info.element_type != 0) {
      const Type declared = type_declared_by(info);
      if (type.may_be_tensor == type.may_be_sequence) {
        type = {declared.may_be_absent, declared.may_be_tensor, declared.may_be_sequence, type.dtype,
                type.shapes};
      }
      if (type.dtype.value_or(*declared.dtype) != declared.dtype ||
          type.may_be_sequence != info.is_sequence) {
        throw model_error("output {} is declared as {}{}, but the graph computes {}", in_quotes(info.name),
                          info.is_sequence ? "a sequence of " : "", *declared.dtype, type);
      }
      type.dtype = declared.dtype;
      type.may_be_absent |= info.is_optional;
    }
    const auto agrees = [](const Dimension& stated, const std::optional<Dim>& size) {
      return stated.size < 0 || !size || !size->is_constant() || *size == stated.size;
    };
    if (info.shape && type.is_settled() && !std::ranges::equal(*info.shape, type.pattern(), agrees)) {
      // Exporters leave stale shapes behind, and the graph is what counts.
      warnings_.push_back(fmt::format("output {} is declared as {}, but the graph computes {}",
                                      in_quotes(info.name), describe(*info.shape), type));
    }
    inputs_.interface.outputs.push_back({std::string(info.name), std::move(type)});
  }

  std::shared_ptr<const Model> model_;
  const GraphProto& main_;
  Ledger ledger_;
  Inputs inputs_;
  Assembler program_;
  std::vector<ValueInfo> declared_;  // Of each output.
  std::vector<std::string> warnings_;
};

/// The engine is tuned at the usual sizes, so the model must be able to run at them.
Lowered lower_for_workable_sizes(const std::shared_ptr<const Model>& model, Axes axes, const Ranges& ranges,
                                 const Reporter& reporter) {
  Lowered lowered = MainGraph(model, axes, ranges, {}).lower(reporter);
  const Signature& signature = lowered.opening;
  const Sizes usual = workable_sizes(signature, lowered.guessed).value_or(signature.usual_sizes());
  try {
    signature.check_assumptions(usual);
  } catch (Error& error) {
    error.hint("give sizes that suit the model with --shape");
    throw;
  }
  return usual == signature.usual_sizes() ? std::move(lowered)
                                          : MainGraph(model, axes, ranges, usual).lower(reporter);
}

/// If the shapes given contradict the names of the axes, the model may allow them all the same.
Lowered lower_for_shapes(const std::shared_ptr<const Model>& model, Axes axes, const Ranges& ranges,
                         const Reporter& reporter) {
  try {
    return lower_for_workable_sizes(model, axes, ranges, reporter);
  } catch (const Error& tied) {
    if (tied.kind() != Error::Kind::argument || axes == Axes::apart || ranges.empty()) throw;
    try {
      return lower_for_workable_sizes(model, Axes::apart, ranges, reporter);
    } catch (const Error& apart) {
      throw Error(apart.kind() == Error::Kind::cancelled ? apart : tied);
    }
  }
}

/// This comes before lowering, because it may explain why that fails.
void warn_of_unknown_opset(const ModelProto& model, const Reporter& reporter) {
  constexpr int64_t oldest_opset = 7;
  const auto found = model.opsets.find("");
  const int64_t opset = found != model.opsets.end() ? found->second : newest_opset;
  if (opset > newest_opset)
    reporter.warn("the model uses opset {}; its operators are read as those of opset {}", opset,
                  newest_opset);
  if (opset < oldest_opset) {
    reporter.warn(
        "the model uses opset {}; forms of operators older than opset {} may be refused, and "
        "onnx.version_converter updates them",
        opset, oldest_opset);
  }
}

void report(Lowered& lowered, const Reporter& reporter) {
  for (const std::string& warning : lowered.warnings) reporter.warn("{}", warning);
  if (lowered.imported.program) {
    flow::for_each_instruction(lowered.imported.program->body, [&](const flow::Instruction& instruction) {
      if (const auto* failure = std::get_if<flow::Fail>(&instruction.action))
        reporter.warn("a run that reaches this will fail: {}", failure->error.what());
    });
  }
  std::vector<std::string> guesses;
  for (const int number : lowered.guessed) {
    const Symbol& symbol = lowered.opening.symbols[number];
    guesses.push_back(fmt::format("{} = {}", symbol.name, symbol.usual));
  }
  if (!guesses.empty())
    reporter.info("open sizes are tuned for {}; --shape chooses others", join(guesses, ", "));
}

}  // namespace

Imported import_model(const Source& source, const Ranges& shapes, const Reporter& reporter,
                      std::shared_ptr<const ForeignOperators> foreign, Axes axes) {
  try {
    const auto model = std::make_shared<const Model>(source, std::move(foreign));
    warn_of_unknown_opset(model->proto(), reporter);
    Lowered lowered = lower_for_shapes(model, axes, shapes, reporter);
    report(lowered, reporter);
    lowered.imported.metadata = {model->proto().metadata.begin(), model->proto().metadata.end()};
    return std::move(lowered.imported);
  } catch (Error& error) {
    throw error.within(source.name);
  }
}

Survey survey(const Source& source, const Reporter& reporter,
              std::shared_ptr<const ForeignOperators> foreign) {
  try {
    return MainGraph(std::make_shared<const Model>(source, std::move(foreign)), Axes::apart, {}, {})
        .survey(reporter);
  } catch (Error& error) {
    throw error.within(source.name);
  }
}

flow::Interface declared_inputs(const Source& source) {
  try {
    const Model model(source, nullptr);
    Refusals refusals(model);
    Inputs inputs = declare_inputs(model.proto().graph, Axes::tied_by_name, {}, {}, refusals);
    if (refusals.empty()) return std::move(inputs.interface);
  } catch (Error& error) {
    throw error.within(source.name);
  }
  return import_model(source, {}, {}).interface;  // Throws the whole list.
}

}  // namespace camshaft::onnx
