#include "engine/wiring.h"

#include <algorithm>

#include "plan/consistency.h"
#include "plan/placement.h"

namespace camshaft::engine {
namespace {

/// Longer than any buffer.
constexpr uint64_t endless = uint64_t{1} << 63;

/// Cuts the buffer into rows of `period` bytes, and asks whether the two keep to different columns, as two
/// ranges of a pixel's channels do.
bool keep_apart(const Coverage& a, const Coverage& b, uint64_t period) {
  const auto ends_before = [period](const Coverage& first, const Coverage& second) {
    uint64_t length = first.width;
    for (const auto& [count, stride] : first.repeats) length += (count - 1) * (stride % period);
    return length <= (second.offset % period + period - first.offset % period) % period;
  };
  return ends_before(a, b) && ends_before(b, a);
}

Coverage coverage_of(const plan::Operand& operand, const plan::Place& place, const Sizes& sizes) {
  Coverage coverage = {place.buffer, static_cast<uint64_t>(place.offset.evaluate(sizes)),
                       size_of(operand.dtype())};
  for (int axis = 0; axis < operand.rank(); ++axis) {
    const int64_t count = operand.shape()[axis].evaluate(sizes);
    const int64_t stride = operand.strides[axis].evaluate(sizes);
    if (count <= 1 || stride == 0) continue;
    const Coverage::Repeat& repeat = coverage.repeats.emplace_back(
        Coverage::Repeat{static_cast<uint64_t>(count), std::abs(stride) * coverage.width});
    if (stride < 0) coverage.offset -= (repeat.count - 1) * repeat.stride;
  }
  return coverage;
}

}  // namespace

bool Coverage::may_overlap(const Coverage& other) const {
  const auto separates = [&](const Repeat& repeat) {
    return repeat.stride > 0 && keep_apart(*this, other, repeat.stride);
  };
  return buffer == other.buffer && !keep_apart(*this, other, endless) &&
         std::ranges::none_of(repeats, separates) && std::ranges::none_of(other.repeats, separates);
}

Wiring wiring_of(const plan::Program& program, const plan::Peak& peak) {
  if (program.steps.empty()) return {};
  const Sizes sizes = program.budget_sizes();
  Wiring wiring = {.peak_bytes = peak.bytes};
  for (const plan::Buffer& buffer : program.buffers) {
    wiring.buffers.push_back(
        {buffer.role, buffer.port, plan::arena_bytes(buffer, sizes), buffer.first_step, buffer.last_step});
  }
  for (const plan::Step& step : program.steps) {
    Wiring::Step& wired = wiring.steps.emplace_back();
    wired.write = coverage_of(step.problem.output, step.output, sizes);
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      if (step.inputs[k].buffer >= 0)
        wired.reads.push_back(coverage_of(step.problem.inputs[k], step.inputs[k], sizes));
    }
  }
  return wiring;
}

void check_stored(const Wiring& wiring) {
  for (const Wiring::Buffer& buffer : wiring.buffers) {
    plan::expect_consistent(plan::is_index(buffer.last_step, wiring.steps.size()) && buffer.first_step >= 0 &&
                                buffer.first_step <= buffer.last_step,
                            "the life of a buffer");
  }
  const auto exists = [&](const Coverage& part) {
    return plan::is_index(part.buffer, wiring.buffers.size());
  };
  for (const Wiring::Step& step : wiring.steps)
    plan::expect_consistent(exists(step.write) && std::ranges::all_of(step.reads, exists),
                            "a step's buffers");
}

}  // namespace camshaft::engine
