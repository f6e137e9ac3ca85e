#pragma once

#include <functional>
#include <memory>

#include "camshaft/engine.h"

namespace camshaft::plan {

class Conveyor;

/// A device's memory and the copies to and from it, for whatever happens between plans. It serves one thread
/// at a time.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Where what it allocates lies.
  [[nodiscard]] virtual Memory memory() const = 0;
  /// Aligned for any kernel. It may outlive the transport.
  [[nodiscard]] virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// Ordinary host memory may be changed on return if it was read, and read after `wait` if it was written.
  virtual void copy(void* to, Memory to_memory, const void* from, Memory from_memory, size_t bytes,
                    Stream stream) = 0;
  virtual void wait(Stream stream) = 0;
  /// It may pin `staging_bytes` of host memory.
  [[nodiscard]] virtual std::unique_ptr<Conveyor> make_conveyor(size_t staging_bytes) = 0;
  /// Calls foreign code with the device's context current.
  virtual void host(const std::function<void()>& guest) = 0;

  [[nodiscard]] virtual Stream own_stream() = 0;
  /// What `stream` is given from now on comes after the last `end`. Throws if it is being captured.
  virtual void begin(Stream stream) = 0;
  virtual void end(Stream stream) = 0;
  /// Waits for the last `end`.
  virtual void synchronize() = 0;
};

/// Its conveyors copy on so many threads.
std::unique_ptr<Transport> make_host_transport(int threads = 1);

}  // namespace camshaft::plan
