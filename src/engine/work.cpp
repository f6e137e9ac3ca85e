#include "engine/work.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/conv_pair.h"
#include "ops/map.h"
#include "ops/product_of.h"
#include "ops/roi_align.h"
#include "ops/stencil.h"

namespace camshaft::engine {
namespace {

using plan::Operand;

/// A multiply and an add for each point of both spaces.
Amount multiply_adds(std::span<const Dim> results, std::span<const Dim> terms) {
  return Amount{.factor = 2}.times(results).times(terms);
}

int64_t taps_in(const ops::Stencil& stencil) {
  int64_t taps = 0;
  for (const ops::Stencil::Chain& chain : stencil.chains) {
    for (const ops::Stencil::Filter& filter : chain) taps += filter.window[0].size * filter.window[1].size;
  }
  return taps;
}

std::vector<Amount> flop_of(const plan::Problem& problem) {
  const std::span<const Dim> output = problem.output.shape();
  const auto shape_of = [&](int input) { return std::span<const Dim>(problem.inputs[input].shape()); };
  if (problem.op.is<ops::Conv>()) return {multiply_adds(output, shape_of(1).subspan(1))};
  if (problem.op.is<ops::MatMul>()) return {multiply_adds(output, shape_of(0).last(1))};
  if (problem.op.is<ops::Attention>()) {
    const std::span queries = output.first(output.size() - 1);
    return {multiply_adds(queries, shape_of(1).last(2)), multiply_adds(queries, shape_of(2).last(2))};
  }
  if (problem.op.is<ops::ConvPair>())
    return {multiply_adds(shape_of(0), output.subspan(1, 1)), multiply_adds(output, shape_of(1).subspan(1))};
  if (const auto* stencil = problem.op.as<ops::Stencil>())
    return {multiply_adds(shape_of(0), Shape{taps_in(*stencil)})};
  return {};
}

std::string arithmetic_of(const plan::Problem& problem) {
  const ops::Product* const own = ops::product_of(problem.op);
  if (const auto* attention = problem.op.as<ops::Attention>())
    return attention->operands == DType::f16 ? "fp16" : "fp32";
  if (own == nullptr) return problem.op.is<ops::ConvPair>() ? "fp16" : "fp32";
  if (own->operands == DType::f16 || own->may_pair_halves) return "fp16";
  if (own->operands == DType::bf16) return "bf16";
  if (size_of(own->operands) == 1) return is_float(own->operands) ? "fp8" : "int8";
  return own->may_use_tf32 ? "tf32" : "fp32";
}

/// An axis that is repeated counts once.
Amount bytes_in(const Operand& operand, DType stored) {
  Shape distinct;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.strides[axis] != 0) distinct.push_back(operand.shape()[axis]);
  }
  return Amount{.factor = static_cast<double>(size_of(stored))}.times(distinct);
}

Work::Traffic traffic_from(const plan::Problem& problem, size_t input) {
  const Operand& operand = problem.inputs[input];
  const ops::Product* const own = ops::product_of(problem.op);
  // A constant factor is packed in the type that it is multiplied in.
  const DType stored = own != nullptr && input < 2 && operand.constant ? own->operands : operand.dtype();
  const Amount whole = bytes_in(operand, stored);
  const Amount element = {.factor = static_cast<double>(size_of(stored))};
  const Shape& output = problem.output.shape();
  // A gather may reach little of its table, and a stride may step over pixels.
  if (problem.op.is<ops::Map, ops::RoiAlign>()) return {whole, element.times(output)};
  if (!problem.op.is<ops::Conv>() || input != 0) return {whole, whole};
  Shape pixels = output;
  pixels[1] = operand.shape()[1];
  return {whole, element.times(pixels).times(std::span(problem.inputs[1].shape()).subspan(2))};
}

}  // namespace

Amount Amount::times(std::span<const Dim> sizes) const {
  Amount result = *this;
  for (const Dim& size : sizes) {
    if (size.is_constant()) {
      result.factor *= static_cast<double>(size.value());
    } else {
      result.open.push_back(size);
    }
  }
  return result;
}

double Amount::at(const Sizes& sizes) const {
  double result = factor;
  for (const Dim& size : open) result *= static_cast<double>(std::max<int64_t>(size.evaluate(sizes), 0));
  return result;
}

double Work::flop_at(const Sizes& sizes) const {
  double sum = 0;
  for (const Amount& amount : flop) sum += amount.at(sizes);
  return sum;
}

double Work::bytes_at(const Sizes& sizes) const {
  double sum = 0;
  for (const auto& [whole, reached] : traffic) sum += std::min(whole.at(sizes), reached.at(sizes));
  return sum;
}

Work work_of(const plan::Problem& problem, const Signature& signature) {
  const auto is_measured = [&](const Operand& operand) { return signature.stage_of(operand.shape()) > 0; };
  if (is_measured(problem.output) || std::ranges::any_of(problem.inputs, is_measured)) return {};
  const Amount written = bytes_in(problem.output, problem.output.dtype());
  Work work = {.is_known = true,
               .arithmetic = arithmetic_of(problem),
               .flop = flop_of(problem),
               .traffic = {{written, written}}};
  for (size_t input = 0; input < problem.inputs.size(); ++input)
    work.traffic.push_back(traffic_from(problem, input));
  return work;
}

}  // namespace camshaft::engine
