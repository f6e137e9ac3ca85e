#include "engine/summary.h"

#include "base/error.h"
#include "ops/attention.h"
#include "ops/conv_pair.h"
#include "ops/product_of.h"
#include "plan/stages.h"

namespace camshaft::engine {
namespace {

DType working_type(const plan::Problem& problem) {
  if (const ops::Product* own = ops::product_of(problem.op)) return own->operands;
  return (problem.op.is<ops::Attention, ops::ConvPair>() ? problem.inputs[0] : problem.output).dtype();
}

/// A type as precisions are spelled: "fp16", "fp8", "int64", "uint8", "bf16" or "bool".
std::string precision_name(DType dtype) {
  if (dtype == DType::f8e4m3fn) return "fp8";
  std::string name(name_of(dtype));
  switch (name[0]) {
    case 'f': return name.replace(0, 1, "fp");
    case 'i': return name.replace(0, 1, "int");
    case 'u': return name.replace(0, 1, "uint");
    default: return name;
  }
}

}  // namespace

Summary summarize(const plan::Program& program, std::vector<plan::Choice> choices) {
  ensure(choices.size() == program.steps.size(), "{} tactics were chosen for {} steps", choices.size(),
         program.steps.size());
  Summary summary = {.signature = program.signature,
                     .activation_bytes = plan::activation_bytes(program, program.signature.usual_sizes())};
  for (size_t k = 0; k < choices.size(); ++k) {
    const plan::Problem& problem = program.steps[k].problem;
    summary.steps.push_back({.nodes = program.steps[k].origins,
                             .operation = std::string(problem.op.name()),
                             .output = problem.output.type.str(),
                             .tactic = std::move(choices[k].tactic),
                             .variant = std::move(choices[k].variant),
                             .precision = precision_name(working_type(problem)),
                             .tuned_ms = choices[k].tuned_ms,
                             .passed_over = std::move(choices[k].passed_over),
                             .note = program.steps[k].note});
    summary.work.push_back(work_of(problem, program.signature));
  }
  return summary;
}

void add_to(MemoryReport& whole, MemoryReport part, size_t first_step) {
  whole.weights += part.weights;
  whole.activations += part.activations;
  whole.workspace += part.workspace;
  whole.staging += part.staging;
  whole.overhead += part.overhead;
  std::ranges::move(part.tiling, std::back_inserter(whole.tiling));
  if (!part.peak_step || (whole.peak_step && part.peak_live <= whole.peak_live)) return;
  whole.peak_live = part.peak_live;
  whole.peak_step = first_step + *part.peak_step;
  whole.live_at_peak = std::move(part.live_at_peak);
}

}  // namespace camshaft::engine

namespace camshaft {

void encode(ByteWriter& writer, const Alternative& other) { writer(other.tactic, other.reason); }
void decode(ByteReader& reader, Alternative& other) { reader(other.tactic, other.reason); }

void encode(ByteWriter& writer, const StepInfo& step) {
  writer(step.nodes, step.operation, step.output, step.tactic, step.variant, step.precision, step.passed_over,
         step.note);
  writer(step.tuned_ms.has_value(), step.tuned_ms.value_or(0));
}

void decode(ByteReader& reader, StepInfo& step) {
  reader(step.nodes, step.operation, step.output, step.tactic, step.variant, step.precision, step.passed_over,
         step.note);
  bool timed = false;
  double ms = 0;
  reader(timed, ms);
  if (timed) step.tuned_ms = ms;
}

void encode(ByteWriter& writer, const LiveTensor& tensor) { writer(tensor.node, tensor.type, tensor.bytes); }
void decode(ByteReader& reader, LiveTensor& tensor) { reader(tensor.node, tensor.type, tensor.bytes); }

void encode(ByteWriter& writer, const TiledRegion& region) {
  writer(region.nodes, region.split, region.tiles, region.streamed);
}

void decode(ByteReader& reader, TiledRegion& region) {
  reader(region.nodes, region.split, region.tiles, region.streamed);
}

void encode(ByteWriter& writer, const MemoryReport& report) {
  writer(report.weights, report.activations, report.workspace, report.staging, report.overhead,
         report.peak_live, report.live_at_peak, report.tiling);
  writer(report.peak_step.has_value(), report.peak_step.value_or(0));
}

void decode(ByteReader& reader, MemoryReport& report) {
  reader(report.weights, report.activations, report.workspace, report.staging, report.overhead,
         report.peak_live, report.live_at_peak, report.tiling);
  bool has_peak = false;
  size_t step = 0;
  reader(has_peak, step);
  if (has_peak) report.peak_step = step;
}

}  // namespace camshaft
