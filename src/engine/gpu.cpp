#include "camshaft/gpu.h"

#include "base/error.h"
#include "cuda/resources.h"

namespace camshaft {

bool has_gpu() {
  try {
    cuda::driver();
    return true;
  } catch (const Error& error) {
    // Otherwise there is a driver, which is too old for us or out of order.
    return !std::string_view(error.what()).starts_with("no NVIDIA ");
  }
}

void download_from_gpu(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const cuda::Context context = cuda::Context::for_device(cuda::Context::current_device().value_or(0));
  const auto scope = context.enter();
  cuda::driver().download(to, reinterpret_cast<cuda::api::Pointer>(from), bytes, nullptr);
  cuda::driver().wait_for_stream(nullptr);
}

}  // namespace camshaft
