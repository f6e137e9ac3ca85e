#pragma once

#include <sys/resource.h>

#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "cuda/shared_library.h"

namespace camshaft::cuda {

/// NVRTC's front end, a quarter of a compilation, runs under one lock, so one NVRTC keeps only about four
/// cores busy. The lock belongs to the loaded library: a copy of the file has its own. Copies are made once a
/// long run of compilations has begun to queue. Safe to share between threads.
class NvrtcCopies {
 public:
  static constexpr int users_for_each = 4;
  /// A build with fewer compilations than this would not win back the time that copying takes.
  static constexpr size_t leases_before_copying = 32;

  /// `file` is where the original lies. `works` tries a new copy before anything else uses it, and should one
  /// fail, there are no more.
  NvrtcCopies(SharedLibrary original, std::string file, size_t most_copies,
              std::function<bool(const SharedLibrary&)> works);

  /// The least busy library, for one compilation. The result must not outlive this.
  [[nodiscard]] std::shared_ptr<const SharedLibrary> lease();
  [[nodiscard]] bool is_copy(const SharedLibrary& library) const { return &library != original_; }

 private:
  struct Instance {
    SharedLibrary library;
    int users = 0;
  };

  Instance& least_busy();
  void add_copy(std::unique_lock<std::mutex>& lock);
  void release(Instance& instance);

  std::mutex mutex_;
  std::list<Instance> instances_;
  const SharedLibrary* original_;
  std::string file_;
  size_t copies_left_;
  std::function<bool(const SharedLibrary&)> works_;
  size_t leases_ = 0;
  int users_ = 0;
  bool is_copying_ = false;
  rlimit stack_limit_{};  // As it was when no compilation was last under way.
};

}  // namespace camshaft::cuda
