// Owners for what the driver hands out. All but `Context` must be made and destroyed with their context
// current.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/allowance.h"
#include "base/bytes.h"
#include "cuda/launch.h"

namespace camshaft::cuda {

/// A CUDA context to work in.
class Context {
 public:
  /// The calling thread's current context if it is on this device, else the device's primary one.
  static Context for_device(int ordinal);
  /// The device of the calling thread's current context, if it has one.
  static std::optional<int> current_device();

  /// Makes the context current until the result is destroyed.
  [[nodiscard]] auto enter() const {
    driver().push_context(handle());
    return Scope(handle(), leave);
  }

  [[nodiscard]] api::Context handle() const { return handle_.get(); }
  /// The primary context lasts while we hold it; the caller's own may be destroyed once our work in it is
  /// gone.
  [[nodiscard]] bool is_primary() const { return is_primary_; }

 private:
  using Scope = std::unique_ptr<api::ContextHandle, void (*)(api::Context)>;
  static void leave(api::Context context);

  std::shared_ptr<api::ContextHandle> handle_;
  bool is_primary_ = false;
};

/// Holds a `T` full of resources, and destroys it with their context current.
template <class T>
class InContext {
 public:
  template <class... Args>
  explicit InContext(Context context, Args&&... args) : context_(std::move(context)) {
    const auto scope = context_.enter();
    held_ = std::make_unique<T>(std::forward<Args>(args)...);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    // This fails at exit, once the driver has shut down; and then so, harmlessly, do the releases.
    const bool entered = driver().push_context.unchecked(context_.handle()) == 0;
    held_.reset();
    api::Context left = nullptr;
    if (entered) driver().pop_context.unchecked(&left);
  }

  [[nodiscard]] const Context& context() const { return context_; }
  T* operator->() const { return held_.get(); }
  T& operator*() const { return *held_; }

 private:
  Context context_;
  std::unique_ptr<T> held_;
};

template <auto kRelease>
struct Release {
  void operator()(auto* handle) const { (driver().*kRelease).unchecked(handle); }
};

using OwnedStream = std::unique_ptr<api::StreamHandle, Release<&Driver::destroy_stream>>;
using OwnedEvent = std::unique_ptr<api::EventHandle, Release<&Driver::destroy_event>>;

OwnedStream make_stream();
OwnedEvent make_event(unsigned flags = 0);

class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(DeviceMemory&& other) noexcept
      : address_(std::exchange(other.address_, 0)),
        bytes_(std::exchange(other.bytes_, 0)),
        charge_(std::move(other.charge_)),
        pinned_(std::move(other.pinned_)) {}
  ~DeviceMemory();

  /// Makes room for `bytes`, losing the content if it has to grow. `purpose` is for the error if it cannot.
  api::Pointer reserve(size_t bytes, std::string_view purpose);
  [[nodiscard]] api::Pointer address() const { return address_; }
  /// Gives the memory back, unless it is pinned.
  void release();
  /// Keeps the present allocation for as long as this object lives, even once it is outgrown.
  void pin();

 private:
  [[nodiscard]] bool is_pinned() const { return !pinned_.empty() && pinned_.back().first == address_; }

  api::Pointer address_ = 0;
  size_t bytes_ = 0;
  Charge charge_;
  std::vector<std::pair<api::Pointer, Charge>> pinned_;
};

/// Host memory that the GPU can fill while the host does something else. Kernels reach it at the same
/// address.
class PinnedMemory {
 public:
  /// Makes room for `bytes`, losing the content if it has to grow.
  std::byte* reserve(size_t bytes);
  [[nodiscard]] std::byte* get() const { return memory_.get(); }

 private:
  std::unique_ptr<std::byte, Release<&Driver::free_pinned>> memory_;
  size_t bytes_ = 0;
};

/// What the device of the current context has free.
size_t free_device_bytes();

/// A kernel loaded into the current context.
class Function {
 public:
  /// Throws a device error if the launch asks for more than this kernel can have.
  Function(const Blob& binary, const Launch& launch);
  [[nodiscard]] api::Function handle() const { return function_; }

 private:
  std::unique_ptr<api::ModuleHandle, Release<&Driver::unload_module>> module_;
  api::Function function_ = nullptr;
};

/// Calls, recorded once and replayed at the cost of one launch.
class Replay {
 public:
  /// `stream` is only used to record on. Each call waits for the earlier ones that `waits` lists, or with no
  /// lists for the one before it.
  Replay(std::span<const Call> calls, api::Stream stream, bool overlap,
         std::span<const std::vector<int>> waits = {});

  /// Rewrites one call in place. It must have as many passes as when it was recorded.
  void update(size_t number, const Call& call);
  void enqueue(api::Stream stream) const;

 private:
  void record(const Call& call, api::Stream stream, bool overlap);
  void record_branches(std::span<const Call> calls, api::Stream stream, bool overlap,
                       std::span<const std::vector<int>> waits);

  std::unique_ptr<api::GraphHandle, Release<&Driver::destroy_graph>> graph_;
  std::unique_ptr<api::GraphExecHandle, Release<&Driver::destroy_graph_exec>> executable_;
  std::vector<std::vector<api::GraphNode>> nodes_;  // By call and pass.
};

/// Times work on the device.
class Stopwatch {
 public:
  explicit Stopwatch(api::Stream stream) : stream_(stream) {}

  /// The mean milliseconds of `repeats` replays, back to back after one that keeps the GPU busy meanwhile.
  [[nodiscard]] double time(const Replay& replay, int repeats) const;
  /// The milliseconds of one launch, with nothing warmed up.
  [[nodiscard]] double time_once(const Call& call) const;
  /// The milliseconds that one call adds to a chain of them. Beyond `time_to_beat`, only roughly.
  [[nodiscard]] double time(const Call& call, bool overlap, double time_to_beat) const;

 private:
  /// Waits for the work since `start_`.
  [[nodiscard]] double stop() const;

  api::Stream stream_;
  OwnedEvent start_ = make_event();
  OwnedEvent end_ = make_event();
};

/// Whether kernels may begin before their predecessor ends, also inside a graph.
bool can_overlap_launches(int sm);

}  // namespace camshaft::cuda
