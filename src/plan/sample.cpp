#include "plan/sample.h"

#include <algorithm>

#include "base/numeric.h"
#include "ops/map.h"
#include "ops/reduce.h"

namespace camshaft::plan {
namespace {

size_t spanned_bytes(const Problem& problem, const Operand& operand) {
  size_t elements = 1;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    elements += std::max<int64_t>(problem.at_usual(operand.shape()[axis]) - 1, 0) *
                std::abs(problem.at_usual(operand.strides[axis]));
  }
  return elements * size_of(operand.dtype());
}

/// Shortens one axis, and closes the gaps that this leaves.
void shorten(Operand& operand, int axis, int64_t extent, const Sizes& sizes) {
  const int64_t former = operand.shape()[axis].evaluate(sizes);
  const int64_t reach = former * std::abs(operand.strides[axis].evaluate(sizes));
  for (Dim& stride : operand.strides) {
    if (const int64_t step = stride.evaluate(sizes); reach > 0 && std::abs(step) >= reach)
      stride = (step < 0 ? -1 : 1) * ceil_div(std::abs(step), former) * extent;
  }
  operand.type.shape[axis] = extent;
  if (extent == 1) operand.strides[axis] = 0;
}

std::vector<TensorType> input_types_of(const Problem& problem) {
  std::vector<TensorType> types;
  for (const Operand& input : problem.inputs) types.push_back(input.type);
  return types;
}

/// Has the primitive give half of its output along `axis`. False if it cannot be told to.
bool halve_work(Problem& problem, int axis) {
  const auto half_of = [&](const Operand& operand) {
    return ceil_div(problem.at_usual(operand.shape()[axis]), 2);
  };
  if (const auto* const map = problem.op.as<ops::Map>()) {
    ops::Map half = *map;
    half.type.shape[axis] = half_of(problem.output);
    problem.op = half;
    return true;
  }
  if (const auto* const reduce = problem.op.as<ops::Reduce>()) {
    ops::Reduce half = *reduce;
    half.loops.shape[axis] = half_of(problem.output);
    problem.op = half;
    return std::ranges::count(half.loops.across, axis) == 0;
  }
  // The others follow their first input. With no nest, nothing would say how any further one must shrink.
  const auto is_variable = [](const Operand& input) { return !input.constant; };
  if (problem.inputs.empty() || problem.inputs[0].constant ||
      problem.inputs[0].rank() != problem.output.rank() ||
      (!problem.op.has_nest() && std::ranges::count_if(problem.inputs, is_variable) > 1))
    return false;
  shorten(problem.inputs[0], axis, half_of(problem.inputs[0]), problem.usual);
  return true;
}

/// Cuts from the inputs, from slot `first` on, what the nest no longer loads.
void trim_inputs(Problem& problem, size_t first) {
  std::vector<std::vector<int64_t>> reach;
  for (const Operand& input : problem.inputs) reach.emplace_back(input.rank(), 1);
  for (const Expr& load : post_order(problem.nest().expressions())) {
    if (load.kind() != Expr::Kind::load) continue;
    for (size_t axis = 0; const Expr& index : load.operands()) {
      const int64_t last =
          index.kind() == Expr::Kind::integer ? index.dim().range().most : Interval::unbounded;
      int64_t& end = reach[load.slot()][axis++];
      end = std::max(end, std::min(last, Interval::unbounded - 1) + 1);
    }
  }
  for (size_t slot = first; slot < problem.inputs.size(); ++slot) {
    Operand& input = problem.inputs[slot];
    for (int axis = 0; axis < input.rank() && !input.constant; ++axis) {
      if (reach[slot][axis] < problem.at_usual(input.shape()[axis]))
        shorten(input, axis, reach[slot][axis], problem.usual);
    }
  }
}

std::optional<Problem> halved(Problem problem, int axis) {
  const int64_t former = problem.at_usual(problem.output.shape()[axis]);
  if (former < 2 || !halve_work(problem, axis)) return std::nullopt;
  Shape shape;
  try {
    shape = problem.op.infer(input_types_of(problem)).shape;
  } catch (const Error&) {
    return std::nullopt;  // Such as a convolution's channels, which its weights fix.
  }
  if (!shape[axis].is_constant() || shape[axis].value() < 1 || shape[axis].value() >= former)
    return std::nullopt;
  shorten(problem.output, axis, shape[axis].value(), problem.usual);
  if (problem.output.shape() != shape) return std::nullopt;
  if (!problem.op.has_nest()) return problem;

  const Indices position = counters(problem.nest().extents());
  problem.op = problem.op.with_expressions([&](const Expr& root) { return root.at(position); });
  trim_inputs(problem, problem.op.is<ops::Map, ops::Reduce>() ? 0 : 1);
  return problem;
}

}  // namespace

size_t trial_bytes(const Problem& problem) {
  size_t bytes = 2 * spanned_bytes(problem, problem.output);
  for (const Operand& input : problem.inputs) bytes += spanned_bytes(problem, input);
  return bytes;
}

std::optional<Problem> sample_within(const Problem& problem, size_t bytes) {
  std::optional<Problem> sample = problem;
  while (sample && trial_bytes(*sample) > bytes) {
    const Problem whole = *std::exchange(sample, std::nullopt);
    // The outermost axis first: kernels are shaped by the inner ones.
    for (const int axis : whole.output.order(whole.usual)) {
      if (!sample) sample = halved(whole, axis);
    }
  }
  return sample;
}

}  // namespace camshaft::plan
