#pragma once

#include <gtest/gtest.h>

#include "base/environment.h"
#include "cuda/backend.h"
#include "cuda/resources.h"
#include "cuda/shared_library.h"
#include "cuda/target.h"

namespace camshaft::cuda {

/// A function of the driver that Camshaft itself has no use for.
template <class Function>
Function* exported(const char* symbol) {
  const std::string chosen = environment("CAMSHAFT_CUDA_DRIVER");
  Function* function = nullptr;
  SharedLibrary(chosen.empty() ? "libcuda.so.1" : chosen).find(symbol, function);
  return function;
}

/// For tests that need a GPU, or the stand-in that `$CAMSHAFT_CUDA_DRIVER` names.
class DeviceTest : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      target_ = target_of_device(0);
      require_compiler();
    } catch (const Error& error) {
      if (on_host()) throw;
      GTEST_SKIP() << "skipped for want of a GPU: " << error.what();
    }
    static const Context started = Context::for_device(0);  // Starting it for each test would take seconds.
  }

  static bool on_host() { return !environment("CAMSHAFT_CUDA_DRIVER").empty(); }

  /// Only the stand-in counts: on a GPU these stay at zero.
  static long compilations() { return count("camshaft_standin_compilations"); }
  static long instantiations() { return count("camshaft_standin_instantiations"); }
  static long waits() { return count("camshaft_standin_waits"); }
  static long launches() { return count("camshaft_standin_launches"); }

  Target target_;

 private:
  static long count(const char* symbol) { return on_host() ? exported<long()>(symbol)() : 0; }
};

}  // namespace camshaft::cuda
