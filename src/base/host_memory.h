#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string_view>

namespace camshaft {

/// What this process could still allocate and use: the least that the machine and each cgroup around it
/// allow, counting cached files as free. `root` is where /proc and /sys are found.
std::optional<size_t> free_host_bytes(const std::filesystem::path& root = "/");

/// Linux grants more memory than it has, and kills the process that uses it. So this throws a device error
/// if a large allocation could not be honoured.
void require_host_bytes(size_t bytes, std::string_view purpose);

/// The heap keeps what was freed in the middle of it, which the system still counts. This gives it back.
void return_freed_memory();

}  // namespace camshaft
