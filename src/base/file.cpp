#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <random>
#include <system_error>

#include "base/error.h"
#include "camshaft/file.h"

namespace camshaft {
namespace {

namespace fs = std::filesystem;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

Error system_failure(std::string_view verb, const fs::path& path) {
  const std::string cause = std::generic_category().message(errno);
  return file_error("cannot {} the file: {}", verb, cause).within(path.string());
}

Blob read_to_end(const Descriptor& file, const fs::path& path) {
  std::string content;
  std::array<char, 1 << 16> chunk{};
  while (const ssize_t count = read(file.number(), chunk.data(), chunk.size())) {
    if (count < 0 && errno != EINTR) throw system_failure("read", path);
    if (count > 0) content.append(chunk.data(), count);
  }
  return Blob::copy_of(content);
}

std::string path_of_descriptor(int number) { return fmt::format("/proc/self/fd/{}", number); }

}  // namespace

Blob map_file(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file.is_open() || fstat(file.number(), &status) != 0) throw system_failure("read", path);
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    throw file_error("this is {}, not a file", S_ISDIR(status.st_mode) ? "a folder" : "a device")
        .within(path.string());
  }
  if (status.st_size == 0) return read_to_end(file, path);

  const auto size = static_cast<size_t>(status.st_size);
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) throw system_failure("map", path);
  return {{static_cast<const std::byte*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapping) { munmap(mapping, size); })};
}

DraftFile::DraftFile(fs::path path) : path_(std::move(path)) {
  std::error_code ignored;
  // Renaming over /dev/null or a pipe would replace it. A folder fails here, before any work is done for it.
  if (fs::is_other(path_, ignored) || fs::is_directory(path_, ignored)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    target_ = fs::weakly_canonical(fs::absolute(path_, ignored), ignored);  // Writes through links.
    if (target_.empty()) target_ = path_;
    draft_ = target_.parent_path() / fmt::format(".camshaft-{:08x}.partial", std::random_device()());
    // A file with no name leaves nothing behind, but not every system can make one and name it later.
    if (access("/proc/self/fd", X_OK) == 0)
      descriptor_ = open(target_.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    is_named_ = descriptor_ < 0;
    if (is_named_) descriptor_ = open(draft_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) throw system_failure("write", path_);
}

DraftFile::~DraftFile() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
  close(descriptor_);
  if (is_named_) unlink(draft_.c_str());
}

void DraftFile::append(std::span<const std::byte> bytes) {
  constexpr size_t stretch = size_t{16} << 20;
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), std::min(bytes.size(), stretch));
    if (count < 0 && errno != EINTR) throw system_failure("write", path_);
    if (count <= 0) continue;
    bytes = bytes.subspan(count);
    waiting_bytes_ += count;
    if (waiting_bytes_ < stretch) continue;
    // The disk can start on these while the rest is copied. If it fails, the flush in `commit` says so.
    sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
    waiting_bytes_ = 0;
  }
}

std::byte* DraftFile::map(size_t bytes) {
  constexpr int access = PROT_READ | PROT_WRITE;
  void* address = MAP_FAILED;
  if (target_.empty()) {
    address = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  } else if (errno = posix_fallocate(descriptor_, 0, static_cast<off_t>(bytes)); errno == 0) {
    address = mmap(nullptr, bytes, access, MAP_SHARED, descriptor_, 0);
  }
  if (address == MAP_FAILED) throw system_failure("write", path_);
  mapping_ = {static_cast<std::byte*>(address), bytes};
  return mapping_.data();
}

void DraftFile::commit(Durability durability) {
  if (target_.empty()) {
    append(mapping_);
    return;
  }
  const auto check = [&](int result) {
    if (result != 0) throw system_failure("write", path_);
  };
  if (durability == Durability::flushed) check(fsync(descriptor_));
  if (!is_named_)
    check(linkat(AT_FDCWD, path_of_descriptor(descriptor_).c_str(), AT_FDCWD, draft_.c_str(),
                 AT_SYMLINK_FOLLOW));
  is_named_ = true;
  std::error_code ignored;
  if (const fs::file_status former = fs::status(target_, ignored); fs::is_regular_file(former))
    fs::permissions(draft_, former.permissions(), ignored);
  check(rename(draft_.c_str(), target_.c_str()));
  is_named_ = false;
}

void write_file_atomically(const fs::path& path, std::span<const Blob> pieces, Durability durability) {
  DraftFile file(path);
  for (const Blob& piece : pieces) file.append(piece.bytes);
  file.commit(durability);
}

void replace_file(const fs::path& path, std::string_view content) {
  write_file_atomically(path, std::array{Blob{std::as_bytes(std::span(content)), nullptr}});
}

}  // namespace camshaft
