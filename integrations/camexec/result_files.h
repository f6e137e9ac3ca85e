// Keeps what camexec writes away from what it reads.
#pragma once

#include <span>
#include <string_view>

#include "tensor_data.h"

namespace camshaft::camexec {

/// Throws, before any work is done, unless each file to be written is writable and has no other role.
void require_safe_results(const Settings& settings);

/// Writes NAME.SIDE.DIMS.TYPE.raw in the working folder for each tensor, unless that file has another role.
void dump_raw(std::span<const NamedTensor> tensors, std::string_view side, const Settings& settings);

}  // namespace camshaft::camexec
