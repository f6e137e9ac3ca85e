#pragma once

#include <optional>

#include "plan/problem.h"

namespace camshaft::plan {

/// From above, the bytes of a large product's constants once they are packed: in panels of up to 64 columns,
/// at `width` bytes each, with channels padded to `channel_unit`. Unset where packing them to find out is
/// quick.
std::optional<size_t> estimate_packed_bytes(const Problem& problem, size_t width, int64_t channel_unit);

}  // namespace camshaft::plan
