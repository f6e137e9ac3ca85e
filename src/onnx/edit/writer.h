// Writes a model, and the external data that it still uses.
#pragma once

#include <filesystem>
#include <vector>

#include "onnx/source.h"

namespace camshaft::onnx {

/// Where a model that is written to `path` keeps its external data.
std::filesystem::path data_path_for(const std::filesystem::path& path);

/// Throws if writing a model to `path` would replace a file that `source` was read from.
void require_apart(const std::filesystem::path& path, const Source& source);

enum class Weights : uint8_t {
  inside,    ///< Unless the model would outgrow the 2 GiB that protobuf allows.
  external,  ///< Those that are external now, unless they are small.
};

/// Gives the files that it wrote: the model, then its data if there is any. On failure they stay as they
/// were.
std::vector<std::filesystem::path> write_model(const std::filesystem::path& path, const Source& source,
                                               Weights weights);

}  // namespace camshaft::onnx
