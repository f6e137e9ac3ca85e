// The JSON header that Ultralytics keeps in front of its engines.
#pragma once

#include <map>
#include <string>

namespace camshaft::cli {

/// The header for a model's metadata, in which Ultralytics' ONNX exporter has printed each value as Python
/// does.
std::string ultralytics_header(const std::map<std::string, std::string>& metadata);

}  // namespace camshaft::cli
