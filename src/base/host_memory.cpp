#include "base/host_memory.h"

#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/out_of_memory.h"
#include "base/text.h"

namespace camshaft {
namespace {

namespace fs = std::filesystem;

/// The number after `key` in a file of such lines, or the one that the file starts with.
std::optional<size_t> figure_in(const fs::path& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    size_t figure = 0;
    if (line.starts_with(key) && std::istringstream(line.substr(key.size())) >> figure) return figure;
  }
  return std::nullopt;
}

struct CgroupFiles {
  std::string_view mount, limit, usage, prefix;
};

constexpr CgroupFiles unified = {"sys/fs/cgroup", "memory.max", "memory.current", ""};
constexpr CgroupFiles legacy = {"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
                                "total_"};

std::optional<size_t> room_in_cgroup(const fs::path& folder, const CgroupFiles& files) {
  const std::optional<size_t> limit = figure_in(folder / files.limit);
  if (!limit) return std::nullopt;
  size_t room = *limit;
  for (const std::string_view list : {"inactive_file ", "active_file "})
    room += figure_in(folder / "memory.stat", fmt::format("{}{}", files.prefix, list)).value_or(0);
  return std::min(*limit, room - std::min(room, figure_in(folder / files.usage).value_or(0)));
}

}  // namespace

std::optional<size_t> free_host_bytes(const fs::path& root) {
  constexpr size_t kib = 1024;
  std::optional<size_t> least = figure_in(root / "proc/meminfo", "MemAvailable:");
  if (least) least = kib * (*least + figure_in(root / "proc/meminfo", "SwapFree:").value_or(0));

  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(":memory:") == std::string::npos) continue;
    const CgroupFiles& files = is_unified ? unified : legacy;
    // In a container the inner folders may be missing, and the mount itself is the cgroup.
    for (fs::path group = fs::path(line.substr(line.find(':', line.find(':') + 1) + 1)).relative_path();;
         group = group.parent_path()) {
      if (const std::optional<size_t> room = room_in_cgroup(root / files.mount / group, files))
        least = std::min(least.value_or(*room), *room);
      if (group.empty()) break;
    }
  }
  return least;
}

void require_host_bytes(size_t bytes, std::string_view purpose) {
  constexpr size_t worth_asking = size_t{16} << 20;
  if (bytes < worth_asking) return;
  if (const std::optional<size_t> free = free_host_bytes(); free && bytes > *free) {
    throw OutOfMemory(device_error("out of host memory: {} would take {}, and {} is free", purpose,
                                   format_bytes(static_cast<double>(bytes)),
                                   format_bytes(static_cast<double>(*free)))
                          .hint("use a smaller batch or input size"));
  }
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace camshaft
