// Keeps the CPU's choice of tactics within a memory budget.
#pragma once

#include <optional>

#include "cpu/kernel.h"
#include "plan/backend.h"

namespace camshaft::cpu {

/// Of the fastest tactic that does not multiply the weights.
plan::Demand thrifty_demand(const plan::Problem& problem, const Sizes& sizes, const Target& target);

/// Makes each step's kernel: the most promising that the step's own demand and the program's spare bytes pay
/// for.
class KernelBuyer {
 public:
  struct Purchase {
    size_t offer = 0;
    Kernel kernel;
  };

  KernelBuyer(const plan::Program& program, const Target& target);

  Purchase buy(size_t step, const plan::Field<Kernel>& field);
  /// The most scratch that any kernel bought so far needs.
  [[nodiscard]] size_t workspace_bytes() const { return workspace_; }

 private:
  const plan::Program& program_;
  int threads_;
  Sizes sizes_;
  std::optional<size_t> spare_;
  std::vector<size_t> weights_paid_;  // By step.
  size_t scratch_paid_ = 0;
  size_t workspace_ = 0;
};

}  // namespace camshaft::cpu
