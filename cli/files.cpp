#include "files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "camshaft/media.h"
#include "text.h"

namespace camshaft::cli {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

Error refusal(std::string_view action, const fs::path& path, int code = errno) {
  return bad_file("cannot {}: {}", action, std::generic_category().message(code))
      .within(printable(path.string()));
}

std::string start_of_regular_file(const fs::path& path) {
  std::error_code unknown;
  const File file(fs::is_regular_file(path, unknown) ? std::fopen(path.c_str(), "rb") : nullptr);
  std::array<char, 16> start{};
  return {start.data(), file ? std::fread(start.data(), 1, start.size(), file.get()) : 0};
}

}  // namespace

std::string read_file(const fs::path& path) {
  std::error_code unknown;
  if (fs::is_character_file(path, unknown) || fs::is_block_file(path, unknown))
    throw bad_file("this is a device, not a file").within(printable(path.string()));
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw refusal("read the file", path);

  std::string content;
  if (const uintmax_t size = fs::file_size(path, unknown); !unknown) content.reserve(size);
  std::array<char, 1 << 16> chunk{};
  while (std::feof(file.get()) == 0) {
    content.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw refusal("read the file", path);
  }
  return content;
}

bool is_regular_npy(const fs::path& path) { return is_npy(start_of_regular_file(path)); }

bool is_regular_picture(const fs::path& path) { return is_picture(start_of_regular_file(path)); }

void require_writable_file(const fs::path& path, std::string_view usual_name) {
  std::error_code unknown;
  if (fs::is_directory(path, unknown) || !path.has_filename()) {
    throw bad_file("this is a folder, not a file")
        .within(printable(path.string()))
        .hint(fmt::format("name the file too, as in {}", printable((path / usual_name).string())));
  }
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) throw refusal("write the file", path);
  if (fs::is_other(path, unknown)) return;  // Such as /dev/null, which is written in place.

  const fs::path folder = fs::weakly_canonical(fs::absolute(path), unknown).parent_path();
  if (!fs::exists(folder, unknown)) {
    throw bad_file("cannot write the file: the folder {} does not exist", printable(folder.string()))
        .within(printable(path.string()));
  }
  if (access(folder.c_str(), W_OK | X_OK) != 0) throw refusal("write the file", path);
}

void require_safe_result(const fs::path& path, const fs::path& model, std::string_view what,
                         std::string_view usual_name) {
  std::error_code unknown;
  if (fs::equivalent(model, path, unknown)) {
    throw bad_argument("the {} is the model itself, which would be overwritten", what)
        .within(printable(path.string()))
        .hint(fmt::format("choose another name, such as {}", usual_name));
  }
  require_writable_file(path, usual_name);
}

void prepare_folder(const fs::path& path) {
  std::error_code fault;
  if (fs::exists(path, fault) && !fs::is_directory(path, fault))
    throw bad_file("this is a file, but the outputs need a folder").within(printable(path.string()));
  fs::create_directories(path, fault);
  if (fault) throw refusal("make the folder", path, fault.value());
  if (access(path.c_str(), W_OK | X_OK) != 0) throw refusal("write in the folder", path);
}

}  // namespace camshaft::cli
