#include "plan/transport.h"

#include <algorithm>
#include <cstdlib>

#include "base/allowance.h"
#include "base/error.h"
#include "base/host_memory.h"
#include "base/out_of_memory.h"
#include "base/text.h"
#include "plan/conveyor.h"

namespace camshaft::plan {
namespace {

class HostConveyor final : public Conveyor {
 public:
  explicit HostConveyor(int threads) : threads_(threads) {}

  void meet(Stream /*stream*/) override {}
  void copy(const BoxCopy& copy) override { copy_on_host(copy, threads_); }

 private:
  int threads_;
};

class HostTransport final : public Transport {
 public:
  explicit HostTransport(int threads) : threads_(threads) {}

  [[nodiscard]] Memory memory() const override { return Memory::host; }

  [[nodiscard]] std::shared_ptr<void> allocate(size_t bytes) override {
    constexpr size_t alignment = 64;
    const Charge charge(bytes, "a tensor");
    require_host_bytes(bytes, "a tensor");
    void* block = nullptr;
    if (posix_memalign(&block, alignment, std::max<size_t>(bytes, 1)) != 0)
      throw OutOfMemory(
          device_error("out of host memory: a tensor needs {}", format_bytes(static_cast<double>(bytes))));
    return {block, [charge](void* memory) { std::free(memory); }};
  }

  void copy(void* to, Memory /*to_memory*/, const void* from, Memory /*from_memory*/, size_t bytes,
            Stream /*stream*/) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }

  [[nodiscard]] std::unique_ptr<Conveyor> make_conveyor(size_t /*staging_bytes*/) override {
    return std::make_unique<HostConveyor>(threads_);
  }

  void wait(Stream /*stream*/) override {}
  void host(const std::function<void()>& guest) override { guest(); }
  [[nodiscard]] Stream own_stream() override { return {}; }
  void begin(Stream /*stream*/) override {}
  void end(Stream /*stream*/) override {}
  void synchronize() override {}

 private:
  int threads_;
};

}  // namespace

std::unique_ptr<Transport> make_host_transport(int threads) {
  return std::make_unique<HostTransport>(threads);
}

}  // namespace camshaft::plan
