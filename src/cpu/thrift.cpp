#include "cpu/thrift.h"

#include <algorithm>

#include "cpu/tactics.h"
#include "ir/queries.h"
#include "ops/product_of.h"
#include "plan/packed_size.h"

namespace camshaft::cpu {
namespace {

/// How many times over a tactic holds its weights.
size_t growth_of(const plan::Candidate& offer) { return offer.tactic == "winograd" ? 4 : 1; }

size_t excess(size_t bytes, size_t paid) { return bytes - std::min(bytes, paid); }

bool computes_with_symbols(const Op& op) {
  return std::ranges::any_of(post_order(expressions_of(op)), [](const Expr& part) {
    return part.kind() == Expr::Kind::integer && uses_symbols(part.dim());
  });
}

/// None where `sizes` hold a guess at which the step cannot run.
size_t scratch_of(const Kernel& kernel, const plan::Problem& problem, const Sizes& sizes, int threads) {
  const auto is_solid = [&](const plan::Operand& operand) {
    return std::ranges::all_of(operand.shape(), [&](const Dim& size) { return size.evaluate(sizes) > 0; });
  };
  if (!is_solid(problem.output) || !std::ranges::all_of(problem.inputs, is_solid)) return 0;
  // Under other values, as in a tile at a border, fewer indices may fold away, and those take registers.
  constexpr size_t spare_registers = size_t{64} << 10;
  return kernel.prepare(sizes).scratch_bytes +
         (computes_with_symbols(problem.op) ? threads * spare_registers : 0);
}

}  // namespace

plan::Demand thrifty_demand(const plan::Problem& problem, const Sizes& sizes, const Target& target) {
  if (const ops::Product* const kind = ops::product_of(problem.op)) {
    constexpr size_t scratch_per_thread = size_t{1} << 20;
    constexpr int64_t channel_block = 16;
    const size_t width =
        is_float(kind->operands) ? std::max(sizeof(float), size_of(kind->operands)) : sizeof(int16_t);
    if (const std::optional<size_t> weights = plan::estimate_packed_bytes(problem, width, channel_block)) {
      const plan::Operand& input = problem.inputs[0];
      const bool is_converted = kind->operands != DType::f32 || input.dtype() != DType::f32;
      const int64_t converted =
          is_converted ? std::max<int64_t>(product(input.shape()).evaluate(sizes), 0) : 0;
      return {*weights, {target.threads * scratch_per_thread + converted * width}};
    }
  }
  const plan::Field<Kernel> field = plan::gather_offers(tactics(), problem, target);
  const Kernel kernel = std::ranges::find(field.offers, 1, growth_of)->make();
  return {kernel.weight_bytes, {scratch_of(kernel, problem, sizes, target.threads)}};
}

KernelBuyer::KernelBuyer(const plan::Program& program, const Target& target)
    : program_(program),
      threads_(target.threads),
      sizes_(program.budget_sizes()),
      spare_(program.spare_bytes) {
  if (!spare_) return;
  for (const plan::Step& step : program.steps) {
    const plan::Demand demand = thrifty_demand(step.problem, sizes_, target);
    weights_paid_.push_back(demand.weights);
    scratch_paid_ = std::max(scratch_paid_, demand.scratch.front());
  }
}

KernelBuyer::Purchase KernelBuyer::buy(size_t step, const plan::Field<Kernel>& field) {
  const plan::Problem& problem = program_.steps[step].problem;
  for (size_t number = 0;; ++number) {
    const bool has_choice = spare_ && number + 1 < field.offers.size();
    const size_t growth = growth_of(field.offers[number]);
    // Even to make it and look would overspend.
    if (has_choice && growth > 1 && growth * constant_bytes(problem) > weights_paid_[step] + *spare_)
      continue;
    Kernel kernel = field.offers[number].make();
    const size_t scratch = scratch_of(kernel, problem, sizes_, threads_);
    if (spare_) {
      const size_t price = kernel.weight_bytes + excess(scratch, scratch_paid_);
      if (has_choice && price > weights_paid_[step] + *spare_) continue;
      spare_ = excess(weights_paid_[step] + *spare_, price);
      scratch_paid_ = std::max(scratch_paid_, scratch);
    }
    workspace_ = std::max(workspace_, scratch);
    return {number, std::move(kernel)};
  }
}

}  // namespace camshaft::cpu
