#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "camshaft/engine.h"

namespace camshaft::python {

/// A context for callers who, like TensorRT's, give bare addresses and answer for the room behind them. Ports
/// go by number: the inputs, then the outputs. Call it without the GIL.
class PointerSession {
 public:
  using Allocator = std::function<uintptr_t(size_t port, std::vector<int64_t> shape, size_t bytes)>;

  /// The `host_ports` have host addresses even if the engine is on a GPU.
  PointerSession(Engine engine, std::set<size_t> host_ports);

  void set_input_shape(size_t port, std::vector<int64_t> shape);
  std::vector<int64_t> output_shape(size_t port);
  /// `allocate` is asked for each output among the `allocated`, whose addresses are not used.
  void enqueue(const std::vector<uintptr_t>& addresses, const std::set<size_t>& allocated,
               const Allocator& allocate, uintptr_t stream, bool wait);

 private:
  [[nodiscard]] Memory memory_of(size_t port) const;

  Engine engine_;
  bool on_gpu_;
  std::set<size_t> host_ports_;
  std::vector<std::vector<int64_t>> input_shapes_;
  std::mutex turn_;
  Context context_;
};

}  // namespace camshaft::python
