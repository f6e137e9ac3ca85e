// What a caller who links no CUDA needs in order to keep tensors on the GPU.
#include "base/error.h"
#include "base/parse.h"
#include "camshaft/stream.h"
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

struct GpuEvent::State : cuda::InContext<cuda::OwnedEvent> {
  explicit State(const Engine& engine) : InContext(gpu_context_of(engine)) {
    const auto scope = context().enter();
    **this = cuda::make_event();
  }

  [[nodiscard]] cuda::api::Event handle() const { return (*this)->get(); }
};

GpuEvent::GpuEvent(const Engine& engine) : state_(std::make_shared<State>(engine)) {}

void GpuEvent::record(Stream stream) {
  const auto scope = state_->context().enter();
  cuda::driver().record_event(state_->handle(), handle_of(stream));
}

void GpuEvent::wait() const {
  const auto scope = state_->context().enter();
  cuda::driver().wait_for_event(state_->handle());
}

void GpuEvent::hold_back(Stream stream) const {
  const auto scope = state_->context().enter();
  cuda::driver().order_after_event(handle_of(stream), state_->handle(), 0);
}

double GpuEvent::milliseconds_since(const GpuEvent& earlier) const {
  const auto scope = state_->context().enter();
  float milliseconds = 0;
  cuda::driver().elapsed_ms(&milliseconds, earlier.state_->handle(), state_->handle());
  return milliseconds;
}

struct GpuStream::State : cuda::InContext<cuda::OwnedStream> {
  explicit State(const Engine& engine) : InContext(gpu_context_of(engine)) {
    const auto scope = context().enter();
    **this = cuda::make_stream();
  }
};

GpuStream::GpuStream(const Engine& engine) : state_(std::make_shared<State>(engine)) {}

Stream GpuStream::get() const { return {(*state_)->get()}; }

void GpuStream::upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const auto scope = state_->context().enter();
  cuda::driver().upload(reinterpret_cast<cuda::api::Pointer>(to), from, bytes, handle_of(get()));
}

void GpuStream::download(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const auto scope = state_->context().enter();
  cuda::driver().download(to, reinterpret_cast<cuda::api::Pointer>(from), bytes, handle_of(get()));
}

std::shared_ptr<void> allocate_pinned(const Engine& engine, size_t bytes) {
  const auto block = std::make_shared<cuda::InContext<cuda::PinnedMemory>>(gpu_context_of(engine));
  const auto scope = block->context().enter();
  return {block, (*block)->reserve(bytes)};
}

}  // namespace camshaft
