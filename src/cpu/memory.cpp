#include "cpu/memory.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/host_memory.h"
#include "base/out_of_memory.h"
#include "base/text.h"
#include "cpu/kernel.h"

namespace camshaft::cpu {

void Block::reserve(size_t bytes) {
  if (bytes <= bytes_) return;
  data_.reset();
  bytes_ = 0;
  charge_ = {};
  constexpr std::string_view purpose = "the CPU's tensors";
  Charge charge(bytes, purpose);
  require_host_bytes(bytes, purpose);

  constexpr size_t huge_page = size_t{2} << 20;
  const bool large = bytes >= huge_page;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? huge_page : cache_line, bytes) != 0) {
    throw OutOfMemory(device_error("the CPU cannot allocate {}", format_bytes(static_cast<double>(bytes)))
                          .hint("use a smaller batch or input size"));
  }
  if (large)
    madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);  // Only advice: it may be refused.
  data_.reset(static_cast<std::byte*>(memory));
  bytes_ = bytes;
  charge_ = std::move(charge);
}

}  // namespace camshaft::cpu
