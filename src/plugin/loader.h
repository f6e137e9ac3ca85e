#pragma once

#include <filesystem>

#include "base/bytes.h"

namespace camshaft::plugin {

/// Loads the shared library at `path`, which holds `content`, for the rest of the process. Gives its handle.
void* open_library(const std::filesystem::path& path, const Blob& content);

}  // namespace camshaft::plugin
