// What a program will take on its device, known before any kernel is compiled.
#pragma once

#include <string>
#include <vector>

#include "camshaft/memory.h"
#include "plan/backend.h"

namespace camshaft::plan {

/// Where the most intermediate tensors are alive.
struct Peak {
  size_t bytes = 0;
  int step = -1;      // None in a program of no steps.
  std::string label;  // Of the step.
};

/// In bytes, at `Program::budget_sizes`. `MemoryReport` explains the parts.
struct Footprint {
  size_t weights = 0;
  size_t activations = 0;
  size_t workspace = 0;
  size_t staging = 0;
  size_t overhead = 0;
  Peak peak;

  [[nodiscard]] size_t total() const { return weights + activations + workspace + staging + overhead; }
  /// As of two programs that hold their memory at once. The higher peak stays.
  Footprint& operator+=(const Footprint& other);
};

/// The back end can keep to this if the program has no bytes to spare.
Footprint footprint_of(const Program& program, const Backend& backend);
/// Much quicker: it takes the weights as the graph has them, and knows of no workspace.
Footprint rough_footprint_of(const Program& program, const Backend& backend);

/// The largest first.
std::vector<LiveTensor> tensors_alive_at(const Program& program, int step);

/// For example `node "conv1" (Conv to f32[1,64,56,56])`.
std::string label_of(const Step& step);

/// Adds a buffer that lives for one step, and gives its number.
int add_scratch(Outline& outline, int step, const Dim& bytes);
/// What such buffers, and any branches, have added to the arena of `program`.
size_t placed_scratch_bytes(const Program& program, const Outline& with_scratch);

}  // namespace camshaft::plan
