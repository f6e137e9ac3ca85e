#include <algorithm>

#include "base/text.h"
#include "engine/faults/cures.h"
#include "engine/faults/cutter.h"
#include "engine/faults/evidence.h"
#include "engine/state.h"
#include "onnx/node_order.h"

namespace camshaft::engine {
namespace {

constexpr std::string_view search_stage = "looking for the fault";
constexpr std::string_view agreement =
    "the engine agrees with the reference on these inputs, so it is what was expected that differs from both";

/// Nothing if the engine cannot be watched.
std::optional<Finding> watch(const Engine& engine, const Case& test, const Workshop& workshop) {
  const std::optional<Dataflow> flow = dataflow_of(engine);
  const std::optional<Stepping> stepping =
      flow ? step_through(engine, test, Beside::reference, workshop.options()) : std::nullopt;
  if (!stepping) return std::nullopt;

  const Verdict verdict = judge(engine, stepping->outputs, stepping->reference, test.tolerance);
  Finding finding = first_departure(engine, *flow, *stepping, verdict);
  if (judge(engine, stepping->outputs, test.expected, test.tolerance).passed()) {
    finding.notes.emplace_back(
        "it passes when each step waits for the one before, which is a fault in Camshaft");
  } else if (verdict.passed()) {
    finding.notes.emplace_back(agreement);
  } else if (!finding.suspect) {
    finding.notes.emplace_back("no step that the model has a tensor for departs from the reference");
  }
  return finding;
}

/// The same for an engine other than the user's, whose steps have other numbers.
std::optional<Finding> watch_another(const Engine& engine, const Case& test, const Workshop& workshop) {
  std::optional<Finding> finding = watch(engine, test, workshop);
  if (finding) finding->step_errors.clear();
  if (finding && finding->suspect) finding->suspect->number.reset();
  return finding;
}

/// Watches a new plan for the whole model, with no memory budget.
std::optional<Finding> watch_afresh(const Workshop& workshop, const Case& test) {
  Origin origin = workshop.origin();
  origin.recipe.memory.reset();
  const std::optional<Workshop::Attempt> twin =
      workshop.attempt(std::move(origin), test, {search_stage, 0, 1});
  if (!twin) return std::nullopt;
  const bool was_tiled = is_tiled(workshop.engine());
  if (twin->verdict.passed()) {
    return Finding{.notes = {was_tiled ? "the model passes when it is not tiled; give it more --memory"
                                       : "the model passes when it is planned again; build the engine anew"}};
  }
  std::optional<Finding> finding = watch_another(twin->engine, test, workshop);
  if (finding) {
    finding->notes.emplace_back(was_tiled ? "a tiled plan cannot be run step by step, so an untiled one was"
                                          : "the stored plan cannot be run step by step, so a new one was");
  }
  return finding;
}

/// The node, what is inside it and, for a second try, the nodes that it reads.
std::vector<Remedy> remedies_around(size_t last, const Cutter& cutter) {
  const onnx::GraphProto& graph = cutter.graph();
  const std::vector<std::string_view> read = onnx::names_read(graph.nodes[last]);
  const auto patterns_for = [&](size_t node) {
    return Remedy{onnx::node_name(graph, node), onnx::node_name(graph, node) + "/*"};
  };
  Remedy wider;
  for (const size_t node : cutter.nodes()) {
    if (node == last ||
        std::ranges::find_first_of(graph.nodes[node].outputs, read) != graph.nodes[node].outputs.end())
      std::ranges::copy(patterns_for(node), std::back_inserter(wider));
  }
  return {patterns_for(last), wider};
}

/// Bisects for the shortest beginning of the model that fails, and watches that if it can be.
Finding cut_short(const Workshop& workshop, const Case& test, std::string_view reason) {
  Cutter cutter(workshop, test);
  const Cutter::Nodes& all = cutter.nodes();
  std::optional<Cutter::Piece> shortest = cutter.failing(all, search_stage);
  if (!shortest) return {.notes = {std::string(agreement)}};
  const Gravity sought = std::min(shortest->verdict.gravity, Gravity::gross);
  for (size_t sound = 0; sound + 1 < shortest->nodes.size();) {
    const size_t count = (sound + shortest->nodes.size()) / 2;
    auto piece = cutter.failing({all.begin(), all.begin() + static_cast<ptrdiff_t>(count)}, search_stage);
    if (piece && piece->verdict.gravity >= sought) {
      shortest = std::move(piece);
    } else {
      sound = count;
    }
  }

  const size_t last = shortest->nodes.back();
  const std::string name = onnx::node_name(cutter.graph(), last);
  Finding finding = watch_another(shortest->engine, shortest->test, workshop).value_or(Finding());
  if (!finding.suspect) {
    finding = {
        Suspect{.kind = Suspect::Kind::cut, .step = {.nodes = {name}}, .finding = shortest->verdict.fault},
        remedies_around(last, cutter)};
  }
  finding.notes.push_back(
      fmt::format("{}, so the model was cut after node {}, the first at which it fails; "
                  "near a cut, fusion and precisions may differ",
                  reason, in_quotes(name)));
  return finding;
}

Finding find_fault(const Workshop& workshop, const Case& test) {
  const Engine& engine = workshop.engine();
  if (engine.state().flow) {
    return cut_short(
        workshop, test,
        "a plan with control flow, sequences, plugins or random numbers cannot be run step by step");
  }
  std::optional<Finding> finding = watch(engine, test, workshop);
  if (!finding) finding = watch_afresh(workshop, test);
  if (!finding) return cut_short(workshop, test, "this plan cannot be run step by step");
  if (finding->unseen == 0) return *std::move(finding);
  if (quantization_of(engine) == Quantization::calibrated)
    return cut_short(workshop, test, "the model has no tensors to compare calibrated codes with");
  finding->notes.push_back(fmt::format(
      "{} of the steps before it could not be compared, because the model has no tensor for what they store",
      finding->unseen));
  return *std::move(finding);
}

Finding find_special(const Workshop& workshop, const Case& test) {
  const Engine& engine = workshop.engine();
  const std::optional<Dataflow> flow = dataflow_of(engine);
  if (const auto stepping =
          flow ? step_through(engine, test, Beside::nothing, workshop.options()) : std::nullopt)
    return first_special(engine, *flow, *stepping);
  return {
      .notes = {"the outputs hold NaN or infinity, as expected; this plan cannot be run step by step to see "
                "where those begin"}};
}

}  // namespace
}  // namespace camshaft::engine

namespace camshaft {

Diagnosis diagnose(const Engine& engine, const Case& test, const Options& options) {
  const Data outputs = engine.run_data(test.inputs);
  const bool fails = !engine::judge(engine, outputs, test.expected, test.tolerance).passed();
  const auto has_specials = [](const auto& entry) { return engine::Specials::in(entry.second).any(); };
  if (!fails && std::ranges::none_of(outputs, has_specials)) return {};

  const engine::Workshop workshop(engine, options);
  const engine::Finding finding =
      fails ? engine::find_fault(workshop, test) : engine::find_special(workshop, test);
  Diagnosis diagnosis = {finding.suspect, std::nullopt, finding.notes, finding.step_errors};
  for (const auto& input : test.inputs) {
    if (has_specials(input))
      diagnosis.notes.push_back(fmt::format("input {} holds NaN or infinity itself", in_quotes(input.first)));
  }
  if (!fails || !finding.suspect) return diagnosis;
  diagnosis.cure = engine::find_cure(workshop, test, finding);
  if (!diagnosis.cure) diagnosis.notes.emplace_back("no wider precision cures it");
  return diagnosis;
}

}  // namespace camshaft
