#pragma once

#include <functional>
#include <memory>

#include "cuda/kernel.h"
#include "cuda/kernel_store.h"
#include "cuda/resources.h"
#include "plan/tuner.h"

namespace camshaft::cuda {

/// Runs candidates on random inputs, holds them to the general tactic's result, and times them.
class TrialGround {
 public:
  TrialGround(const Context& context, int sm, KernelStore& store);
  ~TrialGround();

  /// `kernel_of` makes a candidate's kernel. The trial must end before the next begins. Null if its
  /// tensors cannot be allocated.
  std::unique_ptr<plan::Trial> start(const Problem& problem, const Kernel& general,
                                     std::function<Kernel(size_t)> kernel_of);

  struct Equipment;

 private:
  std::unique_ptr<InContext<Equipment>> equipment_;
};

/// The kernel that compares two outputs of this type, so that it can be compiled along with the others.
Kernel comparison_kernel(DType dtype);

}  // namespace camshaft::cuda
