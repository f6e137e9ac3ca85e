// Which steps may run side by side, on a device that one small step does not fill.
#pragma once

#include <span>

#include "plan/program.h"

namespace camshaft::plan {

/// What running steps side by side may add to an arena. At sizes where it would add more, the steps are large
/// enough to fill a GPU, and run one after another.
constexpr size_t most_bytes_for_branches = size_t{64} << 20;

/// Fills in `outline.waits`, and how much longer that makes each buffer live. `outline` is the program's with
/// its scratch, and `microseconds` has each step's time. A stage stays a chain unless it would clearly gain.
void find_branches(const Program& program, std::span<const double> microseconds, Outline& outline);

}  // namespace camshaft::plan
