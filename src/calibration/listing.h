// Finds the files that a folder holds or a list names.
#pragma once

#include <filesystem>
#include <variant>
#include <vector>

#include "base/reporter.h"
#include "calibration/cache.h"

namespace camshaft::calibration {

using Files = std::vector<std::filesystem::path>;

/// Reads a cache, or gives the pictures and arrays that `path` holds, lists or is: at least one. Errors name
/// it.
std::variant<Files, Cache> read_source(const std::filesystem::path& path, const Reporter& reporter);

}  // namespace camshaft::calibration
