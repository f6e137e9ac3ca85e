#include "engine/compiler.h"

#include "engine/flow_magnitudes.h"
#include "flow/variants.h"
#include "passes/pipeline.h"

namespace camshaft::engine {

Draft Compiler::draft_of(Graph graph, const Reporter& reporter,
                         std::span<const passes::Magnitude> inputs) const {
  return {std::move(graph),
          [this, &reporter, inputs](Graph& own) { passes::optimize(own, scheme_, reporter, inputs); }};
}

std::vector<CompiledGraph> Compiler::compile(std::vector<Draft> drafts, Ports ports,
                                             const Reporter& reporter) const {
  std::vector<plan::Program> programs;
  std::vector<plan::Footprint> footprints;
  for (auto& [program, footprint] : fit(std::move(drafts), ports, *backend_, budget_, reporter)) {
    programs.push_back(std::move(program));
    footprints.push_back(std::move(footprint));
  }

  // What is compiled during a run comes out of that context's allowance.
  std::optional<Allowance::Scope> scope;
  if (Allowance::left() == unlimited_bytes) scope.emplace(budget_.allowance_for_trials());
  std::vector<CompiledGraph> graphs;
  for (plan::Compiled& compiled : backend_->compile_together(programs, reporter)) {
    const size_t k = graphs.size();
    Summary summary = summarize(programs[k], std::move(compiled.choices));
    summary.memory = report_on(programs[k], footprints[k], compiled);
    graphs.push_back({std::move(summary), std::move(compiled.plan)});
  }
  return graphs;
}

CompiledGraph Compiler::compile(Graph graph, const Reporter& reporter) const {
  std::vector<Draft> drafts;
  drafts.push_back(draft_of(std::move(graph), reporter, {}));
  return std::move(compile(std::move(drafts), Ports::callers, reporter).front());
}

std::vector<CompiledGraph> Compiler::compile(flow::Program& program, const Reporter& reporter,
                                             const passes::Magnitude& input) const {
  InputMagnitudes magnitudes =
      scheme_.narrows() || scheme_.quantizes() ? magnitudes_in(program, input) : InputMagnitudes();
  const flow::Parts parts = flow::parts_of(program);
  std::vector<Draft> drafts;
  for (flow::Segment* segment : parts.segments)
    drafts.push_back(draft_of(std::move(segment->graph), reporter, magnitudes[segment]));
  std::vector<CompiledGraph> compiled = compile(std::move(drafts), Ports::registers, reporter);
  for (size_t k = 0; k < compiled.size(); ++k) {
    parts.segments[k]->signature = compiled[k].summary.signature;
    parts.segments[k]->plan = compiled[k].plan;
  }
  serve(parts);
  return compiled;
}

void Compiler::serve(const flow::Parts& parts) const {
  for (flow::Variants* variants : parts.deferred) {
    variants->compile_with([self = shared_from_this()](flow::Program& variant, const Reporter& reporter) {
      const std::scoped_lock lock(self->mutex_);
      self->compile(variant, reporter, unknown_magnitude);
    });
  }
}

}  // namespace camshaft::engine
