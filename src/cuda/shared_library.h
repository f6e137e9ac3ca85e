#pragma once

#include <dlfcn.h>

#include <string>

#include "base/error.h"

namespace camshaft::cuda {

/// A library loaded for the rest of the process: NVIDIA's do not survive being unloaded.
class SharedLibrary {
 public:
  explicit SharedLibrary(std::string path)
      : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr)
      failure_ = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  }

  [[nodiscard]] bool is_open() const { return handle_ != nullptr; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& failure() const { return failure_; }

  template <class Function>
  void find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, symbol));
    if (function == nullptr) throw device_error("{} is too old: it has no {}", path_, symbol);
  }

 private:
  std::string path_;
  void* handle_;
  std::string failure_;
};

}  // namespace camshaft::cuda
