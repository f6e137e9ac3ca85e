// Holds every tactic of both back ends to the reference, with guard bytes around each tensor.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "plan/problem.h"

namespace camshaft::testing {

/// One operand's memory on the host, laid out by its strides. Gaps and margins hold guard bytes.
struct GuardedBlock {
  Tensor bytes;      // u8. Empty for a constant, which the tactic stores for itself.
  size_t first = 0;  // Where the operand's first element lies; exactly as aligned as the operand promises.
};

/// Runs one kernel at `sizes`, reading `inputs` and changing `output.bytes` in place.
using KernelCall =
    std::function<void(const Sizes& sizes, std::span<const GuardedBlock> inputs, GuardedBlock& output)>;

/// Random inputs for a problem, and the reference's answer to them.
class Trial {
 public:
  Trial(const plan::Problem& problem, Sizes sizes);

  /// The output must match the reference within what its precision allows, and every guard byte must survive.
  [[nodiscard]] ::testing::AssertionResult check(const KernelCall& call) const;

 private:
  plan::Problem problem_;
  Sizes sizes_;
  std::vector<GuardedBlock> inputs_;
  Tensor expected_;
};

/// A problem for the tactic tests, and the open sizes to run one kernel at.
struct TacticCase {
  std::string name;  // Fit for a test's name.
  plan::Problem problem;
  std::vector<Sizes> sizes = {{}};
};

/// What both back ends run, in many types and layouts.
std::vector<TacticCase> tactic_cases();
/// Those, and the fusions that are made only for a GPU.
std::vector<TacticCase> gpu_tactic_cases();

}  // namespace camshaft::testing
