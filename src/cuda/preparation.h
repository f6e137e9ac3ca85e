// Makes each step's chosen kernel with its own weights, within the memory that the plan was given.
#pragma once

#include <span>

#include "cuda/kernel.h"
#include "cuda/kernel_store.h"
#include "plan/backend.h"

namespace camshaft::cuda {

struct Prepared {
  Kernel kernel;
  std::vector<std::pair<Digest, Blob>> constants;
};

/// Of the most promising offer.
plan::Demand demand_of(const Problem& problem, const Sizes& sizes, const Target& target);

/// A kernel for each step, compiled. Where a choice cannot be had, or the choices together take more than the
/// program can spare, others take their place in `choices`.
std::vector<Prepared> prepare_steps(const plan::Program& program, std::span<plan::Choice> choices,
                                    const Target& target, KernelStore& store, int threads,
                                    const Reporter& reporter);

}  // namespace camshaft::cuda
