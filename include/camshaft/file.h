#pragma once

#include <filesystem>
#include <string_view>

#pragma GCC visibility push(default)
namespace camshaft {

/// Gives `path` the whole of `content` or leaves it as it was, even if the process is killed.
void replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace camshaft
#pragma GCC visibility pop
