#include "engine/faults/stepping.h"

#include <algorithm>
#include <cmath>

#include "engine/bindings.h"
#include "engine/budget.h"
#include "engine/precisions.h"
#include "engine/state.h"
#include "onnx/import.h"
#include "ops/strided.h"
#include "passes/pipeline.h"
#include "plan/schedule.h"
#include "plan/stages.h"

namespace camshaft::engine {
namespace {

/// A plan keeps kernels and addresses. What its steps mean has to be worked out from the model again.
struct Retraced {
  Graph fused;
  plan::Program program;
};

bool has_same_steps(const plan::Program& program, const Summary& built) {
  const auto is_same = [](const plan::Step& step, const StepInfo& info) {
    return step.origins == info.nodes && step.problem.op.name() == info.operation &&
           step.problem.output.type.str() == info.output;
  };
  return std::ranges::equal(program.steps, built.steps, is_same) &&
         plan::activation_bytes(program, program.signature.usual_sizes()) == built.activation_bytes;
}

std::optional<Retraced> retrace(const Graph& plain, const Engine::State& engine, const Reporter& reporter) {
  const Recipe& recipe = engine.origin.recipe;
  const Budget budget(recipe.memory, *engine.backend, engine.origin.source);
  passes::Scheme scheme = scheme_for(recipe, engine.backend->device());
  scheme.most_merged_bytes = budget.bytes_for_merging();
  for (const bool sparingly : {false, true}) {
    Graph fused = plain.clone();
    fused.fuses_sparingly = sparingly;
    passes::optimize(fused, scheme, reporter, {});
    plan::Program program = plan::lay_out(fused, *engine.backend);
    program.is_budgeted_at_most = budget.was_given();
    plan::economize(program);
    if (has_same_steps(program, engine.summary)) return Retraced{std::move(fused), std::move(program)};
  }
  return std::nullopt;
}

/// Where axes of one name differ, another engine does the work.
bool takes(const Signature& signature, const Tensors& inputs) {
  std::vector<GivenType> given;
  for (const NamedType& input : signature.inputs)
    given.push_back({inputs.at(input.name).dtype(), inputs.at(input.name).shape()});
  try {
    std::ignore = signature.bind(given);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// By id. Constants are left out.
std::vector<const Value*> values_of(const Graph& graph) {
  std::vector<const Value*> values(graph.value_count());
  for (const Value* input : graph.inputs()) values[input->id] = input;
  for (const Node& node : graph.nodes()) values[node.output()->id] = node.output();
  return values;
}

/// A dense copy, on the host, of what a step has just written.
Tensor result_of(const plan::Step& step, const plan::Stager& stager, plan::Transport& transport) {
  const plan::Operand& output = step.problem.output;
  Tensor result(output.dtype(), evaluate(output.shape(), stager.sizes()));
  if (result.size() == 0) return result;

  ops::Strided layout = {evaluate(output.strides, stager.sizes())};
  int64_t last = 0;
  for (size_t axis = 0; axis < layout.strides.size(); ++axis) {
    const int64_t reach = (result.shape()[axis] - 1) * layout.strides[axis];
    (reach < 0 ? layout.offset : last) += std::abs(reach);
  }
  Tensor stretch(result.dtype(), {layout.offset + last + 1});
  const uintptr_t start = stager.address_of(step.output) - layout.offset * size_of(result.dtype());
  transport.copy(stretch.data(), Memory::host, reinterpret_cast<const void*>(start), transport.memory(),
                 stretch.bytes(), transport.own_stream());
  transport.wait(transport.own_stream());
  ops::copy_strided(result.dtype(), result.shape(), stretch.data(), layout, result.data(),
                    ops::Strided::dense(result.shape()));
  return result;
}

}  // namespace

Specials Specials::in(const Datum& datum) {
  Specials found;
  const auto add = [&](const Tensor& tensor) {
    if (!is_float(tensor.dtype())) return;
    const Tensor wide = tensor.converted(DType::f64);
    for (const double value : wide.values<double>()) {
      found.nans += std::isnan(value) ? 1 : 0;
      found.infinities += std::isinf(value) ? 1 : 0;
    }
  };
  if (const auto* tensor = std::get_if<Tensor>(&datum)) add(*tensor);
  if (const auto* sequence = std::get_if<Sequence>(&datum)) std::ranges::for_each(*sequence, add);
  return found;
}

bool is_tiled(const Engine& engine) {
  return std::ranges::any_of(engine.state().summary.partitions,
                             [](const tiling::Partition& partition) { return !partition.parts.empty(); });
}

std::optional<Stepping> step_through(const Engine& engine, const Case& test, Beside beside,
                                     const Options& options) {
  const Engine::State& state = engine.state();
  if (state.flow || is_tiled(engine)) return std::nullopt;
  const Tensors tensors = tensors_in(test.inputs, "input");
  if (!takes(state.summary.signature, tensors)) return std::nullopt;
  const Reporter reporter(options);
  Graph plain = onnx::import_model(state.origin.source, state.origin.recipe.shapes, reporter).graph;
  const std::optional<Retraced> retraced = retrace(plain, state, reporter);
  if (!retraced) return std::nullopt;

  std::optional<Expectations> expectations;
  if (beside == Beside::reference) expectations.emplace(std::move(plain), retraced->fused, tensors, reporter);
  const std::vector<const Value*> values = values_of(retraced->fused);
  const std::vector<plan::Step>& steps = retraced->program.steps;
  const std::unique_ptr<plan::Transport> transport = state.backend->make_transport();
  Stepping stepping = {
      std::vector<Sighting>(steps.size()), {}, expectations ? expectations->outputs() : Data()};
  const auto look = [&](size_t number, const plan::Stager& stager) {
    reporter.progress("running step by step", number, steps.size());
    const Tensor got = result_of(steps[number], stager, *transport);
    Sighting& sighting = stepping.steps[number] = {got.dtype(), got.size(), Specials::in(got)};
    const Value* value = values[steps[number].value];
    // A BitCast moves integers, whatever its type.
    if (!expectations || value == nullptr || (got.dtype() != value->dtype() && !is_float(got.dtype())))
      return;
    sighting.match = expectations->match(*value, got, stager.sizes(),
                                         test.tolerance.value_or(default_tolerance(engine, got.dtype())));
  };
  const HostRun host(state.summary.signature, tensors);
  state.plans.at(0)->make_runner()->step_through(host.run, look);
  stepping.outputs = {host.outputs.begin(), host.outputs.end()};
  return stepping;
}

}  // namespace camshaft::engine
