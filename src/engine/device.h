#pragma once

#include <functional>
#include <memory>

#include "cuda/backend.h"

namespace camshaft::engine {

/// How to reach a GPU. Tests put a stand-in here.
struct GpuAccess {
  std::function<std::unique_ptr<plan::Backend>(const cuda::Settings&)> make_backend = cuda::make_backend;
  std::function<void()> require_compiler = cuda::require_compiler;
};

/// Where builds keep what they can use again; empty if nowhere.
std::filesystem::path cache_directory_of(const Options& options);

/// Turns the options into a back end. Making one only checks them; no device starts before it is asked for.
class DeviceChoice {
 public:
  DeviceChoice(const Options& options, KernelFamily newest_kernels, GpuAccess gpu);

  /// A back end that can restore a saved plan, which takes no compiler.
  std::shared_ptr<const plan::Backend> for_restoring();
  /// A back end that can compile. Under "auto", that is the CPU if the GPU has no compiler.
  std::shared_ptr<const plan::Backend> for_compiling();

  /// For a plan that runs too few times to repay tuning. Call it before asking for a back end.
  void forgo_timing() { settings_.may_time = false; }

  [[nodiscard]] bool is_cpu() const { return wanted_ == Wanted::cpu; }
  /// Logs which device "auto" took.
  void announce() const;

 private:
  enum class Wanted : uint8_t { any, cpu, gpu };

  /// Turns to the CPU if the choice is free, and throws if it is not.
  void do_without_gpu(const Error& reason, bool gpu_is_present);

  Reporter reporter_;
  GpuAccess gpu_;
  cuda::Settings settings_;
  Wanted wanted_ = Wanted::any;
  bool automatic_ = false;
  std::shared_ptr<const plan::Backend> backend_;
};

}  // namespace camshaft::engine
