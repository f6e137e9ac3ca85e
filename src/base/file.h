#pragma once

#include <filesystem>
#include <span>

#include "base/bytes.h"

namespace camshaft {

/// The file's content, mapped rather than read. Pipes are read to their end.
Blob map_file(const std::filesystem::path& path);

enum class Durability : uint8_t {
  flushed,  ///< On disk before it takes the name, so that it survives a power cut.
  cached,   ///< For files that can be made again.
};

/// The next content of a path, which keeps what it has until `commit`, even if the process is killed.
class DraftFile {
 public:
  explicit DraftFile(std::filesystem::path path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void append(std::span<const std::byte> bytes);
  /// The whole content as memory that lasts as long as this. A full disk is an error now, not a signal later.
  std::byte* map(size_t bytes);
  void commit(Durability durability);

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;  // Empty for a pipe or a device, which is written directly.
  std::filesystem::path draft_;
  bool is_named_ = false;
  int descriptor_ = -1;
  size_t waiting_bytes_ = 0;  // Appended since the disk was last set going.
  std::span<std::byte> mapping_;
};

/// Gives `path` the whole new content or leaves it as it was, even if the process is killed.
void write_file_atomically(const std::filesystem::path& path, std::span<const Blob> pieces,
                           Durability durability = Durability::flushed);

}  // namespace camshaft
