#include "cuda/nvrtc_copies.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

namespace camshaft::cuda {
namespace {

/// The descriptor of a temporary file with no name and the same content, or -1.
int unnamed_copy_of(const std::string& path) {
  std::error_code failed;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(failed);
  const uintmax_t bytes = failed ? 0 : std::filesystem::file_size(path, failed);
  // Going beyond the limit on a file's size would end the process, and others need the folder too.
  constexpr uintmax_t room_to_leave = uintmax_t{1} << 30;
  rlimit largest{};
  if (failed || getrlimit(RLIMIT_FSIZE, &largest) != 0 || largest.rlim_cur < bytes) return -1;
  if (std::filesystem::space(folder, failed).available < bytes + room_to_leave || failed) return -1;

  const int from = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (from < 0) return -1;
  const int to = ::open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0700);
  uintmax_t left = bytes;
  while (to >= 0 && left > 0) {
    const ssize_t count = sendfile(to, from, nullptr, left);
    if (count <= 0) break;
    left -= count;
  }
  close(from);
  if (left == 0) return to;
  if (to >= 0) close(to);
  return -1;
}

std::optional<SharedLibrary> load_copy_of(const std::string& path) {
  const int descriptor = unnamed_copy_of(path);
  if (descriptor < 0) return std::nullopt;
  // The descriptor then stays open: the loader would take any later file with its number for this library.
  SharedLibrary copy(fmt::format("/proc/self/fd/{}", descriptor));
  if (copy.is_open()) return copy;
  close(descriptor);
  return std::nullopt;
}

}  // namespace

NvrtcCopies::NvrtcCopies(SharedLibrary original, std::string file, size_t most_copies,
                         std::function<bool(const SharedLibrary&)> works)
    : instances_{{std::move(original)}},
      original_(&instances_.front().library),
      file_(std::move(file)),
      copies_left_(most_copies),
      works_(std::move(works)) {}

std::shared_ptr<const SharedLibrary> NvrtcCopies::lease() {
  std::unique_lock lock(mutex_);
  if (users_++ == 0) getrlimit(RLIMIT_STACK, &stack_limit_);
  // One at a time, because a library's first compilation borrows the process's signal handlers.
  if (++leases_ > leases_before_copying && copies_left_ > 0 && !is_copying_ &&
      least_busy().users >= users_for_each)
    add_copy(lock);
  Instance& instance = least_busy();
  ++instance.users;
  lock.unlock();
  return {&instance.library, [this, &instance](const SharedLibrary*) { release(instance); }};
}

NvrtcCopies::Instance& NvrtcCopies::least_busy() {
  return *std::ranges::min_element(instances_, {}, &Instance::users);
}

void NvrtcCopies::add_copy(std::unique_lock<std::mutex>& lock) {
  is_copying_ = true;
  lock.unlock();
  std::optional<SharedLibrary> copy = load_copy_of(file_);
  if (copy && !works_(*copy)) copy.reset();
  lock.lock();
  is_copying_ = false;
  copies_left_ = copy ? copies_left_ - 1 : 0;
  if (copy) instances_.push_back({*std::move(copy)});
}

void NvrtcCopies::release(Instance& instance) {
  const std::scoped_lock lock(mutex_);
  --instance.users;
  // Each front end lifts this limit and then puts back what it found, which may be another's lifting.
  if (--users_ == 0 && leases_ > leases_before_copying) setrlimit(RLIMIT_STACK, &stack_limit_);
}

}  // namespace camshaft::cuda
