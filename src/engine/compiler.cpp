#include "engine/compiler.h"

#include "engine/flow_magnitudes.h"
#include "flow/variants.h"
#include "passes/pipeline.h"
#include "tiling/tiled_plan.h"

namespace camshaft::engine {
namespace {

/// What a piece came to once it was compiled.
MemoryReport report_on(const tiling::Piece& piece, const plan::Compiled& compiled) {
  const plan::Footprint& footprint = piece.footprint;
  MemoryReport report = {.weights = compiled.plan->weight_bytes(),
                         .activations = footprint.activations,
                         .workspace = compiled.workspace_bytes,
                         .staging = footprint.staging,
                         .overhead = footprint.overhead,
                         .peak_live = footprint.peak.bytes};
  if (footprint.peak.step >= 0) {
    report.peak_step = footprint.peak.step;
    report.live_at_peak = plan::tensors_alive_at(piece.program, footprint.peak.step);
  }
  if (piece.region) report.tiling = {*piece.region};
  return report;
}

/// `compiled` has an entry for each of the pieces.
CompiledGraph join_pieces(tiling::Pieces pieces, std::span<plan::Compiled> compiled,
                          const std::shared_ptr<const plan::Backend>& backend) {
  Summary summary = {.signature = std::move(pieces.signature)};
  std::vector<std::shared_ptr<const plan::Plan>> plans;
  for (size_t k = 0; k < compiled.size(); ++k) {
    Summary own = summarize(pieces.list[k].program, std::move(compiled[k].choices));
    add_to(summary.memory, report_on(pieces.list[k], compiled[k]), summary.steps.size());
    std::ranges::move(own.steps, std::back_inserter(summary.steps));
    for (Work& work : own.work) summary.work.emplace_back(std::move(work)).part = k;
    summary.wirings.push_back(wiring_of(pieces.list[k].program, pieces.list[k].footprint.peak));
    summary.activation_bytes = own.activation_bytes;
    plans.push_back(compiled[k].plan);
  }
  for (size_t k = 0; tiling::Part & part : pieces.partition.parts) {
    // A GPU's scratch lies in the arena.
    if (part.arena_bytes > 0 && backend->memory().is_gpu) part.arena_bytes += compiled[k].workspace_bytes;
    ++k;
  }
  if (!pieces.partition.parts.empty()) summary.activation_bytes = summary.memory.activations;
  summary.partitions = {pieces.partition};
  return {std::move(summary), tiling::assemble(std::move(pieces.partition), std::move(plans), backend)};
}

}  // namespace

Draft Compiler::draft_of(Graph graph, const Reporter& reporter,
                         std::span<const passes::Magnitude> inputs) const {
  return {std::move(graph),
          [this, &reporter, inputs](Graph& own) { passes::optimize(own, scheme_, reporter, inputs); }};
}

std::vector<CompiledGraph> Compiler::compile(std::vector<Draft> drafts, Ports ports,
                                             const Reporter& reporter) const {
  std::vector<tiling::Pieces> fitted = fit(std::move(drafts), ports, *backend_, budget_, reporter);
  std::vector<plan::Program> programs;
  for (const tiling::Pieces& pieces : fitted) {
    for (const tiling::Piece& piece : pieces.list) programs.push_back(piece.program);
  }

  // What is compiled during a run comes out of that context's allowance.
  std::optional<Allowance::Scope> scope;
  if (Allowance::left() == unlimited_bytes) scope.emplace(budget_.allowance_for_trials());
  std::vector<plan::Compiled> compiled = backend_->compile_together(programs, reporter);
  std::vector<CompiledGraph> graphs;
  for (std::span rest = compiled; tiling::Pieces & pieces : fitted) {
    const std::span own = rest.first(pieces.list.size());
    graphs.push_back(join_pieces(std::move(pieces), own, backend_));
    rest = rest.subspan(own.size());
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
