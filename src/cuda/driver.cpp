#include "cuda/driver.h"

#include "base/environment.h"
#include "cuda/shared_library.h"

namespace camshaft::cuda {
namespace {

constexpr int oldest_driver = 12000;

std::string describe_result(const Driver& functions, api::Result result) {
  const char* text = nullptr;
  functions.error_text.unchecked(result, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", result);
}

Driver load_driver() {
  const std::string chosen = environment("CAMSHAFT_CUDA_DRIVER");
  const SharedLibrary library(chosen.empty() ? "libcuda.so.1" : chosen);
  if (!library.is_open()) throw device_error("no NVIDIA driver was found ({})", library.failure());

  Driver functions;
  library.find("cuDriverGetVersion", functions.get_version.unchecked);
  functions.get_version.unchecked(&functions.version);
  if (functions.version < oldest_driver) {
    throw device_error("the NVIDIA driver supports CUDA {}.{}, and Camshaft needs 12.0",
                       functions.version / 1000, functions.version % 1000 / 10)
        .hint("install driver 525 or later");
  }
#define CAMSHAFT_FIND(name, exported, ...) \
  functions.name.symbol = #exported;       \
  library.find(#exported, functions.name.unchecked);
  CAMSHAFT_DRIVER_FUNCTIONS(CAMSHAFT_FIND)
#undef CAMSHAFT_FIND

  const api::Result started = functions.init.unchecked(0);
  if (started == api::no_device) throw device_error("no NVIDIA GPU was found");
  if (started != 0) {
    throw device_error("the NVIDIA driver did not start: {}", describe_result(functions, started))
        .hint("see whether nvidia-smi works");
  }
  return functions;
}

}  // namespace

void check(api::Result result, std::string_view symbol) {
  if (result != 0) throw device_error("{} failed: {}", symbol, describe_result(driver(), result));
}

const Driver& driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

}  // namespace camshaft::cuda
