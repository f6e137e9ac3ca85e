#include "cuda/transport.h"

#include "base/error.h"
#include "cuda/conveyor.h"

namespace camshaft::cuda {
namespace {

api::Stream handle_of(Stream stream) { return static_cast<api::Stream>(stream.handle); }

/// Keeps one run's use of pooled memory after the last's.
struct Order {
  Order() = default;
  Order(const Order&) = delete;
  Order& operator=(const Order&) = delete;
  ~Order() { driver().wait_for_event.unchecked(ended.get()); }

  OwnedStream stream = make_stream();
  OwnedEvent ended = make_event(api::event_untimed);
};

class DeviceTransport final : public plan::Transport {
 public:
  explicit DeviceTransport(Context context) : context_(std::move(context)) {}

  [[nodiscard]] Memory memory() const override { return Memory::device; }

  [[nodiscard]] std::shared_ptr<void> allocate(size_t bytes) override {
    const auto block = std::make_shared<InContext<DeviceMemory>>(context_);
    const auto scope = context_.enter();
    return {block, reinterpret_cast<void*>((*block)->reserve(bytes, "a tensor"))};
  }

  void copy(void* to, Memory to_memory, const void* from, Memory from_memory, size_t bytes,
            Stream stream) override {
    if (bytes == 0) return;
    const auto scope = context_.enter();
    const auto target = reinterpret_cast<api::Pointer>(to);
    const auto source = reinterpret_cast<api::Pointer>(from);
    if (from_memory == Memory::host) {
      ensure(to_memory == Memory::device, "a copy within the host was given to the GPU");
      driver().upload(target, from, bytes, handle_of(stream));
    } else if (to_memory == Memory::host) {
      driver().download(to, source, bytes, handle_of(stream));
    } else {
      driver().copy(target, source, bytes, handle_of(stream));
    }
  }

  [[nodiscard]] std::unique_ptr<plan::Conveyor> make_conveyor(size_t staging_bytes) override {
    return cuda::make_conveyor(context_, staging_bytes);
  }

  void wait(Stream stream) override {
    host([&] { driver().wait_for_stream(handle_of(stream)); });
  }

  void host(const std::function<void()>& guest) override {
    const auto scope = context_.enter();
    guest();
  }

  [[nodiscard]] Stream own_stream() override { return {order().stream.get()}; }

  void begin(Stream stream) override {
    const auto scope = context_.enter();
    int is_capturing = 0;
    driver().is_capturing(handle_of(stream), &is_capturing);
    if (is_capturing != 0) {
      throw argument_error(
          "this model cannot be enqueued into a stream capture: the host steers each of its runs")
          .hint("enqueue it outside the capture; it replays CUDA graphs of its own");
    }
    driver().order_after_event(handle_of(stream), order().ended.get(), 0);
  }

  void end(Stream stream) override {
    host([&] { driver().record_event(order().ended.get(), handle_of(stream)); });
  }

  void synchronize() override {
    host([&] { driver().wait_for_event(order().ended.get()); });
  }

 private:
  /// A transport that only allocates never needs one.
  Order& order() {
    if (!order_) order_.emplace(context_);
    return **order_;
  }

  Context context_;
  std::optional<InContext<Order>> order_;
};

}  // namespace

std::unique_ptr<plan::Transport> make_transport(const Context& context) {
  return std::make_unique<DeviceTransport>(context);
}

}  // namespace camshaft::cuda
