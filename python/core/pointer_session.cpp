#include "pointer_session.h"

#include <limits>

#include "session.h"

namespace camshaft::python {

PointerSession::PointerSession(Engine engine, std::set<size_t> host_ports)
    : engine_(std::move(engine)),
      on_gpu_(engine_.device() != "cpu"),
      host_ports_(std::move(host_ports)),
      input_shapes_(engine_.inputs().size()),
      context_(engine_.create_context()) {
  context_.set_keep_going(heed_signals);
}

void PointerSession::set_input_shape(size_t port, std::vector<int64_t> shape) {
  const std::scoped_lock lock(turn_);
  // Shapes come before addresses, and nothing reads this one before `enqueue` has replaced it.
  static constexpr std::byte placeholder{};
  const Port& input = engine_.inputs().at(port);
  context_.set_input(input.name, input.dtype, shape, &placeholder, memory_of(port));
  input_shapes_[port] = std::move(shape);
}

std::vector<int64_t> PointerSession::output_shape(size_t port) {
  const std::scoped_lock lock(turn_);
  return context_.output_shape(engine_.outputs().at(port - input_shapes_.size()).name);
}

void PointerSession::enqueue(const std::vector<uintptr_t>& addresses, const std::set<size_t>& allocated,
                             const Allocator& allocate, uintptr_t stream, bool wait) {
  const std::scoped_lock lock(turn_);
  const auto pointer = [](uintptr_t address) { return reinterpret_cast<void*>(address); };
  size_t port = 0;
  for (const Port& input : engine_.inputs()) {
    context_.set_input(input.name, input.dtype, input_shapes_[port], pointer(addresses.at(port)),
                       memory_of(port));
    ++port;
  }
  for (const Port& output : engine_.outputs()) {
    if (allocated.contains(port)) {
      // By reference: Python's collector could not see a cycle through a copy. Each call binds it anew.
      const auto ask = [&allocate, pointer, port](std::span<const int64_t> shape, size_t bytes) {
        return pointer(allocate(port, {shape.begin(), shape.end()}, bytes));
      };
      context_.set_output_allocator(output.name, ask, memory_of(port));
    } else {
      const size_t room = addresses.at(port) != 0 ? std::numeric_limits<size_t>::max() : 0;
      context_.set_output(output.name, pointer(addresses[port]), room, memory_of(port));
    }
    ++port;
  }
  context_.enqueue({pointer(stream)});
  if (wait) context_.synchronize();
}

Memory PointerSession::memory_of(size_t port) const {
  return on_gpu_ && !host_ports_.contains(port) ? Memory::device : Memory::host;
}

}  // namespace camshaft::python
