#include "base/bulk_copy.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/numeric.h"
#include "base/parallel.h"

namespace camshaft {

void bulk_copy(std::byte* to, std::span<const std::byte> from) {
  constexpr size_t chunk = size_t{1} << 20;
  constexpr int threads_that_fill_the_bus = 8;
  if (from.empty()) return;
  const int threads = from.size() < 2 * chunk ? 1 : std::min(available_cores(), threads_that_fill_the_bus);
  run_jobs(ceil_div(from.size(), chunk), threads, [&](size_t k) {
    std::memcpy(to + k * chunk, from.data() + k * chunk, std::min(chunk, from.size() - k * chunk));
  });
}

Blob bulk_copy_of(const Blob& blob) {
  // Nothing touches the pages before the copy does.
  const std::shared_ptr<void> memory(::operator new(blob.size()),
                                     [](void* block) { ::operator delete(block); });
  auto* const start = static_cast<std::byte*>(memory.get());
  bulk_copy(start, blob.bytes);
  return {{start, blob.size()}, memory};
}

}  // namespace camshaft
