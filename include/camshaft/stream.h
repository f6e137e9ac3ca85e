// Streams, events and pinned memory on an engine's GPU, for a caller who links no CUDA. Each throws an
// argument error for an engine that runs on the CPU, and may outlive its engine.
#pragma once

#include <cstddef>
#include <memory>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// A point in a stream's work, with the time at which the GPU reached it. Copies are the same event.
class GpuEvent {
 public:
  explicit GpuEvent(const Engine& engine);

  /// Moves the event to the end of what `stream` has been given so far.
  void record(Stream stream);
  /// Returns once the GPU has reached it.
  void wait() const;
  /// Holds back what `stream` is given from now on until the GPU has reached it.
  void hold_back(Stream stream) const;
  /// The GPU must have reached both.
  [[nodiscard]] double milliseconds_since(const GpuEvent& earlier) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// A stream that does not wait for CUDA's default one. Copies are the same stream.
class GpuStream {
 public:
  explicit GpuStream(const Engine& engine);

  [[nodiscard]] Stream get() const;
  /// Unlike the engine's own, these copies do not wait. They overlap other work if the host's side is pinned.
  void upload(void* to, const void* from, size_t bytes);
  void download(void* to, const void* from, size_t bytes);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Host memory that the GPU copies to and from by itself.
std::shared_ptr<void> allocate_pinned(const Engine& engine, size_t bytes);

}  // namespace camshaft
#pragma GCC visibility pop
