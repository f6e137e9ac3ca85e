#pragma once

#include <span>
#include <vector>

#include "plan/program.h"

namespace camshaft::plan {

/// Activations start at multiples of this many bytes, so that no cache line serves two.
constexpr size_t arena_alignment = 256;

/// Where each activation lies in a context's one arena.
struct Placement {
  std::vector<size_t> offsets;  // By buffer; 0 for inputs and outputs.
  size_t bytes = 0;
  bool suits_branches = true;  // Else the steps must run one after another.
};

/// What a buffer takes of the arena. A formula in sizes that are only guessed may be negative, and counts as
/// 0.
size_t arena_bytes(const Buffer& buffer, const Sizes& sizes);
/// By step, with one entry more, which is 0.
std::vector<size_t> bytes_alive(std::span<const Buffer> buffers, const Sizes& sizes);

/// Lets buffers share memory when their lives do not overlap. Quick enough to redo whenever sizes change.
/// It takes the longer lives that branches need, unless those cost more than `most_bytes_for_branches`.
Placement place(std::span<const Buffer> buffers, const Sizes& sizes);

}  // namespace camshaft::plan
