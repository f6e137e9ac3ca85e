// A piece of a large problem that can stand for it in a trial.
#pragma once

#include <optional>

#include "plan/problem.h"

namespace camshaft::plan {

/// What a trial holds: the inputs, with all that lies between their elements, and two outputs to compare.
size_t trial_bytes(const Problem& problem);

/// The same work, laid out alike, on few enough images or rows that its trial takes at most `bytes`. Unset if
/// there is no such piece.
std::optional<Problem> sample_within(const Problem& problem, size_t bytes);

}  // namespace camshaft::plan
