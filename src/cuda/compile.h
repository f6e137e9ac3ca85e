#pragma once

#include "cuda/backend.h"
#include "cuda/nvrtc.h"
#include "cuda/plan.h"
#include "cuda/target.h"

namespace camshaft::cuda {

/// The host's memory that NVRTC may take for one kernel: three times what a convolution's does.
constexpr size_t compiler_bytes = size_t{96} << 20;

struct CompiledProgram {
  PlanData data;
  std::vector<plan::Choice> choices;
  size_t workspace_bytes = 0;
};

/// Tunes in `context`; with none, goes by the estimates. A kernel that several programs have is compiled
/// once.
std::vector<CompiledProgram> compile_programs(std::span<const plan::Program> programs, const Target& target,
                                              const Nvrtc& compiler, const std::optional<Context>& context,
                                              const Settings& settings, const Reporter& reporter);

}  // namespace camshaft::cuda
