#pragma once

#include <span>

#include "tensor_data.h"

namespace camshaft::camexec {

/// Logs the loss of each output that --loadRefOutputs names, and throws if any is over the threshold.
void check_accuracy(std::span<const NamedTensor> outputs, const Settings& settings);

}  // namespace camshaft::camexec
