#include "cpu/staged.h"

#include "cpu/general.h"
#include "cpu/routines.h"
#include "ops/map.h"

namespace camshaft::cpu {

Staged::Staged(const plan::Problem& problem, int slot, const plan::Operand& layout, const Expr& body,
               int threads)
    : Staged({ops::Map{layout.type, body},
              body.constant() ? std::vector<plan::Operand>() : std::vector{problem.inputs[slot]}, layout,
              problem.usual},
             slot, threads) {}

Staged::Staged(plan::Problem work, int slot, int threads)
    : layout_(work.output), slot_(slot), threads_(threads) {
  if (is_static(layout_.shape()) && std::ranges::all_of(work.inputs, [](const plan::Operand& input) {
        return input.constant.has_value();
      })) {
    constant_ = std::make_shared<Block>(compute_constant(work, threads));
  } else {
    copy_ = with_own_constants(std::move(work));
  }
}

Staged::SourceOf<void> Staged::prepare_untyped(const Sizes& sizes, ScratchPlan& scratch) const {
  if (constant_) return [data = constant_->data()](const Call&) { return data; };
  const int64_t count = product(layout_.shape()).evaluate(sizes);
  if (!copy_ || count == 0) return [slot = slot_](const Call& call) { return call.inputs[slot]; };

  const Launch copy = launch_nest(*copy_, sizes, threads_);
  const auto elements = scratch.reserve<std::byte>(count * size_of(layout_.dtype()));
  const auto workspace = scratch.reserve<std::byte>(copy.scratch_bytes);
  return [copy, elements, workspace, slot = slot_](const Call& call) {
    copy.run({call.inputs.subspan(slot), elements.in(call.scratch), workspace.in(call.scratch)});
    return elements.in(call.scratch);
  };
}

Staged stage_factor(const plan::Problem& problem, DType operands, std::span<const int> order, int threads) {
  const plan::Operand& factor = problem.inputs[0];
  const bool bytes = is_byte(factor.dtype());
  const DType dtype = bytes ? factor.dtype() : DType::f32;
  if (factor.dtype() == dtype && (bytes || operands == DType::f32) && !factor.constant) return {factor, 0};
  const Expr element = Expr::load(0, dtype, counters(factor.shape()));
  return {problem, 0, plan::Operand::in_order({dtype, factor.shape()}, order),
          bytes ? element : element.cast_to(operands), threads};
}

Staged stage_bias(const plan::Problem& problem, const ops::Product& product, int64_t groups,
                  const Dim& columns, const Dim& padded_columns, int threads) {
  const DType dtype = word_type(product.operands);
  const plan::Operand layout = plan::Operand::dense({dtype, {groups, padded_columns}});
  if (!product.has_bias) return {problem, 0, layout, Expr::number(0, dtype), threads};
  const Indices at = counters(layout.shape());
  return {problem, 2, layout, Expr::load(0, dtype, Indices{at[0] * columns + at[1]}), threads};
}

}  // namespace camshaft::cpu
