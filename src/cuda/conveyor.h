#pragma once

#include "cuda/resources.h"
#include "plan/conveyor.h"

namespace camshaft::cuda {

/// It copies on a stream of its own. Host memory passes through `staging_bytes` of pinned memory.
std::unique_ptr<plan::Conveyor> make_conveyor(const Context& context, size_t staging_bytes);

}  // namespace camshaft::cuda
