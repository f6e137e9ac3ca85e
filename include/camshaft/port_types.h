// Engines whose inputs and outputs have other types than the model's.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// By the name of an input or an output.
using PortTypes = std::map<std::string, DType, std::less<>>;

/// As `build`, with a `Cast` behind each input and before each output in `types`. The engine holds the model
/// with those nodes, and the tensor on their inner side is called NAME.uncast.
Engine build_with_port_types(const std::filesystem::path& path, const PortTypes& types,
                             const Options& options = {});

}  // namespace camshaft
#pragma GCC visibility pop
