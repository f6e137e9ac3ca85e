// What a caller who links no CUDA needs in order to keep tensors on the GPU.
#include "base/error.h"
#include "base/parse.h"
#include "camshaft/engine.h"
#include "cuda/resources.h"

namespace camshaft {
namespace {

cuda::Context gpu_context_of(const Engine& engine) {
  constexpr std::string_view prefix = "cuda:";
  const std::string device = engine.device();
  if (!device.starts_with(prefix)) throw argument_error("the engine's device is {}, not a GPU", device);
  return cuda::Context::for_device(parse_count<int>(device.substr(prefix.size())).value());
}

cuda::api::Stream handle_of(Stream stream) { return static_cast<cuda::api::Stream>(stream.handle); }

}  // namespace

void Engine::download(void* to, const void* from, size_t bytes, Stream stream) const {
  const cuda::Context context = gpu_context_of(*this);
  if (bytes == 0) return;
  const auto scope = context.enter();
  cuda::driver().download(to, reinterpret_cast<cuda::api::Pointer>(from), bytes, handle_of(stream));
  cuda::driver().wait_for_stream(handle_of(stream));
}

void Engine::upload(void* to, const void* from, size_t bytes, Stream stream) const {
  const cuda::Context context = gpu_context_of(*this);
  if (bytes == 0) return;
  const auto scope = context.enter();
  cuda::driver().upload(reinterpret_cast<cuda::api::Pointer>(to), from, bytes, handle_of(stream));
  cuda::driver().wait_for_stream(handle_of(stream));
}

void Engine::order_streams(Stream earlier, Stream later) const {
  const cuda::Context context = gpu_context_of(*this);
  const auto scope = context.enter();
  const cuda::OwnedEvent reached = cuda::make_event(cuda::api::event_untimed);
  cuda::driver().record_event(reached.get(), handle_of(earlier));
  cuda::driver().order_after_event(handle_of(later), reached.get(), 0);
}

}  // namespace camshaft
