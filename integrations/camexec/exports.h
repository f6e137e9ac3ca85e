// The JSON that the --export flags write.
#pragma once

#include <span>
#include <string>

#include "layers.h"
#include "measurement.h"
#include "tensor_data.h"

namespace camshaft::camexec {

std::string times_json(const Trace& trace);
std::string outputs_json(std::span<const NamedTensor> outputs);
std::string profile_json(const LayerProfile& profile);
/// Without detail, a layer is just its name.
std::string layers_json(const Engine& engine, bool is_detailed);

}  // namespace camshaft::camexec
