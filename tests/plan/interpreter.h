// Runs a Program with reference evaluation, through real strides and a real arena, and checks its promises.
#pragma once

#include <vector>

#include "plan/layout.h"

namespace camshaft::testing {

/// Padded, channels-last runs in the product's type, as tensor cores want.
class AlignedRules final : public plan::LayoutRules {
 public:
  [[nodiscard]] std::optional<plan::LayoutNeed> input_need(const Node& node, int input) const override;
  [[nodiscard]] std::optional<plan::LayoutNeed> output_need(const Node& node) const override;
};

/// Dense tensors on both sides, as a library wants.
class DenseRules final : public plan::LayoutRules {
 public:
  [[nodiscard]] std::optional<plan::LayoutNeed> input_need(const Node& node, int input) const override;
  [[nodiscard]] std::optional<plan::LayoutNeed> output_need(const Node& node) const override;
};

/// Throws if an operand strays outside its buffer or its alignment, or if a step reads what nothing has
/// written, writes what it reads, or writes an input.
std::vector<Tensor> interpret(const plan::Program& program, const std::vector<Tensor>& inputs);

/// A program of one stage with its steps in another order that its waits allow: always the latest that can
/// run.
plan::Program in_reckless_order(plan::Program program);

/// Throws unless each step's operands are as `rules` ask.
void check_needs(const plan::Program& program, const plan::LayoutRules& rules);

}  // namespace camshaft::testing
