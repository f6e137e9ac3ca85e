#include "plan/backend.h"

#include "base/error.h"
#include "camshaft/roofline.h"

namespace camshaft::plan {

void Runner::step_through(const Run& /*run*/, const StepWatcher& /*watch*/) {
  throw internal_error("this plan cannot be run a step at a time");
}

Peaks Backend::peaks() const { return {}; }

Demand Backend::demand_of(const Problem& problem, const Sizes& /*sizes*/) const {
  Demand demand;
  for (const Operand& input : problem.inputs) demand.weights += input.constant ? input.constant->bytes() : 0;
  return demand;
}

std::vector<Compiled> Backend::compile_together(std::span<const Program> programs,
                                                const Reporter& reporter) const {
  std::vector<Compiled> compiled;
  for (const Program& program : programs) compiled.push_back(compile(program, reporter));
  return compiled;
}

std::vector<std::shared_ptr<const Plan>> Backend::restore_together(size_t count, ByteReader& reader,
                                                                   const Reporter& reporter) const {
  std::vector<std::shared_ptr<const Plan>> plans;
  while (plans.size() < count) {
    if (!plans.emplace_back(restore(reader, reporter))) return {};
  }
  return plans;
}

}  // namespace camshaft::plan
