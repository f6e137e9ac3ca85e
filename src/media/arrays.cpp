#include "media/arrays.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "camshaft/media.h"
#include "media/npy.h"

namespace camshaft::media {
namespace {

constexpr std::string_view member_suffix = ".npy";

Error damaged_archive() { return file_error("the .npz file is damaged or truncated"); }

/// A position in a zip archive: one of its members, and so many bytes into that.
class ZipCursor {
 public:
  /// At the first member.
  explicit ZipCursor(const std::filesystem::path& path) : zip_(unzOpen64(path.c_str()), unzClose) {
    if (!zip_) throw damaged_archive();
  }

  /// False after the last.
  bool next_member() {
    const int status = unzGoToNextFile(zip_.get());
    if (status != UNZ_OK && status != UNZ_END_OF_LIST_OF_FILE) throw damaged_archive();
    return status == UNZ_OK;
  }

  /// Gives the member's name, and makes ready to read it.
  std::string open_member() {
    std::array<char, 4096> name{};
    unz_file_info64 info{};
    if (unzGetCurrentFileInfo64(zip_.get(), &info, name.data(), name.size() - 1, nullptr, 0, nullptr, 0) !=
            UNZ_OK ||
        unzOpenCurrentFile(zip_.get()) != UNZ_OK)
      throw damaged_archive();
    bytes_left_ = info.uncompressed_size;
    return name.data();
  }

  [[nodiscard]] size_t bytes_left() const { return bytes_left_; }

  void read(std::span<std::byte> target) {
    constexpr size_t most_at_once = size_t{1} << 30;
    while (!target.empty()) {
      const int count = unzReadCurrentFile(zip_.get(), target.data(), std::min(target.size(), most_at_once));
      if (count <= 0) throw damaged_archive();
      target = target.subspan(count);
      bytes_left_ -= count;
      // Closing compares the checksum.
      if (bytes_left_ == 0 && unzCloseCurrentFile(zip_.get()) != UNZ_OK) throw damaged_archive();
    }
  }

  /// Reads on until `text` has `size` bytes. It grows only as fast as the archive really delivers.
  void extend(std::string& text, size_t size) {
    constexpr size_t most_at_once = size_t{1} << 20;
    while (text.size() < size) {
      const size_t known = text.size();
      text.resize(std::min(size, known + most_at_once));
      read(std::as_writable_bytes(std::span(text)).subspan(known));
    }
  }

 private:
  std::unique_ptr<void, int (*)(unzFile)> zip_;
  size_t bytes_left_ = 0;
};

/// Each array has a cursor of its own, since a model's inputs are read side by side.
ArrayReader read_member(const std::filesystem::path& path, const std::string& name) {
  const auto cursor = std::make_shared<ZipCursor>(path);
  while (cursor->open_member() != name) {
    if (!cursor->next_member()) throw damaged_archive();
  }
  const size_t size = cursor->bytes_left();
  std::string content;
  cursor->extend(content, NpyHeader::preamble_bytes);
  cursor->extend(content, NpyHeader::bytes_of(content));
  const NpyHeader header = NpyHeader::parse(content);
  header.check_length(size);
  if (header.is_plain())
    return {header.dtype, header.shape, [cursor](std::span<std::byte> target) { cursor->read(target); }};
  cursor->extend(content, size);
  return ArrayReader::of(decode_npy(content));
}

}  // namespace

ArrayReader ArrayReader::of(Tensor tensor, std::shared_ptr<const void> owner) {
  return {tensor.dtype(), tensor.shape(),
          [tensor, owner = std::move(owner), done = size_t{0}](std::span<std::byte> target) mutable {
            std::copy_n(tensor.data() + done, target.size(), target.data());
            done += target.size();
          }};
}

std::string positional_name(size_t position) { return fmt::format("arr_{}", position); }

bool is_npz(std::string_view content) {
  constexpr size_t name_length_at = 26;
  constexpr size_t name_at = 30;
  if (!content.starts_with("PK\3\4") || content.size() < name_at) return false;
  uint16_t length = 0;
  content.copy(reinterpret_cast<char*>(&length), sizeof(length), name_length_at);
  return content.substr(name_at, length).ends_with(member_suffix);
}

Arrays arrays_in(const std::filesystem::path& path, const Blob& content) {
  Arrays arrays;
  if (is_npy(content.text())) {
    arrays[positional_name(0)] = [content] {
      const std::optional<Tensor> view = view_npy(content.text());
      return ArrayReader::of(view ? *view : decode_npy(content.text()), content.owner);
    };
    return arrays;
  }
  ZipCursor cursor(path);
  do {
    const std::string name = cursor.open_member();
    if (name.ends_with(member_suffix))
      arrays[name.substr(0, name.size() - member_suffix.size())] = [path, name] {
        return read_member(path, name);
      };
  } while (cursor.next_member());
  return arrays;
}

}  // namespace camshaft::media
