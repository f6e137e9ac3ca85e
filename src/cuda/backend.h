#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "plan/backend.h"

namespace camshaft::cuda {

struct Settings {
  /// Which GPU. Unless set: that of the calling thread's current CUDA context, else the first.
  std::optional<int> ordinal;
  /// If not empty, plans for this architecture and never touches the driver.
  std::string architecture;
  KernelFamily newest_kernels = KernelFamily::wgmma;
  int threads = 1;
  /// Empty for no cache.
  std::filesystem::path cache_directory;
  /// Otherwise estimates alone choose the tactics.
  bool may_time = true;
};

/// Throws a device error that says why, if there is no driver, no such GPU, or the GPU is too old. NVRTC is
/// not needed until a program is compiled.
std::unique_ptr<plan::Backend> make_backend(const Settings& settings);

/// Throws a device error that says what to install, if NVRTC cannot be loaded.
void require_compiler();

}  // namespace camshaft::cuda
