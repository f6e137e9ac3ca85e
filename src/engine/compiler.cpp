#include "engine/compiler.h"

#include "engine/flow_magnitudes.h"
#include "flow/variants.h"
#include "passes/pipeline.h"

namespace camshaft::engine {

plan::Program Compiler::lay_out(Graph& graph, const Reporter& reporter,
                                std::span<const passes::Magnitude> inputs) const {
  passes::optimize(graph, scheme_, reporter, inputs);
  return plan::lay_out(graph, *backend_);
}

CompiledGraph Compiler::compile(Graph& graph, const Reporter& reporter) const {
  const plan::Program program = lay_out(graph, reporter, {});
  plan::Compiled compiled = backend_->compile(program, reporter);
  return {summarize(program, std::move(compiled.choices)), std::move(compiled.plan)};
}

std::vector<CompiledGraph> Compiler::compile(flow::Program& program, const Reporter& reporter,
                                             const passes::Magnitude& input) const {
  InputMagnitudes magnitudes =
      scheme_.narrows() || scheme_.quantizes() ? magnitudes_in(program, input) : InputMagnitudes();
  const flow::Parts parts = flow::parts_of(program);
  std::vector<plan::Program> programs;
  for (flow::Segment* segment : parts.segments) {
    Graph graph = std::move(segment->graph);
    programs.push_back(lay_out(graph, reporter, magnitudes[segment]));
  }
  std::vector<CompiledGraph> compiled;
  for (auto& [plan, choices, workspace] : backend_->compile_together(programs, reporter)) {
    const plan::Program& own = programs[compiled.size()];
    parts.segments[compiled.size()]->signature = own.signature;
    parts.segments[compiled.size()]->plan = plan;
    compiled.push_back({summarize(own, std::move(choices)), std::move(plan)});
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
