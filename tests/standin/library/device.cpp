// The device, its contexts and its memory.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <utility>

#include "grid.h"
#include "objects.h"

namespace standin {
namespace {

constexpr size_t allocation_alignment = 256;
constexpr int multiprocessors = 4;  // Few, so that persistent kernels loop even on small problems.

std::mutex driver_mutex;
bool initialized = false;
api::Context primary = nullptr;
int primary_users = 0;
size_t peak_bytes = 0;

// Trivially destructible, since static objects call the driver after their thread's other variables are gone.
thread_local std::array<api::Context, 64> context_stack;
thread_local size_t context_depth = 0;
thread_local api::Result last_result = 0;
thread_local std::array<char, 2048> last_reason;

api::Result remember(Status status, const char* why) {
  std::snprintf(last_reason.data(), last_reason.size(), "%s", why);
  return last_result = static_cast<api::Result>(status);
}

size_t setting(const char* name, size_t otherwise) {
  const char* const chosen = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return chosen != nullptr && *chosen != '\0' ? std::stoull(chosen) : otherwise;
}

int shared_per_multiprocessor() {
  switch (device_sm()) {
    case 75: return 64 << 10;
    case 80:
    case 87: return 164 << 10;
    case 90:
    case 100: return 228 << 10;
    default: return 100 << 10;
  }
}

int attribute_of_device(int attribute) {
  switch (attribute) {
    case api::device_multiprocessors: return multiprocessors;
    case api::device_major: return device_sm() / 10;
    case api::device_minor: return device_sm() % 10;
    case api::device_shared_per_multiprocessor: return shared_per_multiprocessor();
    case api::device_shared_per_block: return most_shared_per_block();
    case api::device_is_integrated: return static_cast<int>(setting("CAMSHAFT_STANDIN_INTEGRATED", 0));
    case 13:                    // The multiprocessors' clock,
    case 36: return 1'000'000;  // and the memory's, in kHz.
    case 37: return 256;        // The width of the memory's bus.
    default: throw Refusal{Status::not_supported, "the stand-in lacks this device attribute"};
  }
}

void require_device(int device) { require(device == 0, "there is only device 0", Status::invalid_device); }

void require_live(api::Context context) {
  require(objects().contexts.contains(context), "the context does not exist", Status::invalid_context);
}

void push(api::Context context) {
  require_live(context);
  context_stack.at(context_depth) = context;
  ++context_depth;
}

/// Frees all that was made in a context.
void empty_out(api::Context context) {
  Objects& all = objects();
  const auto belongs = [&](const auto& object) { return object.context == context; };
  all.functions.remove_if([&](const api::FunctionHandle& function) { return belongs(*function.module); });
  all.modules.remove_if(belongs);
  all.streams.remove_if(belongs);
  all.events.remove_if(belongs);
  std::erase_if(all.allocations, [&](const auto& entry) { return belongs(entry.second); });
}

size_t device_bytes() { return setting("CAMSHAFT_STANDIN_MEMORY", size_t{4} << 30); }

size_t used_bytes() {
  size_t used = 0;
  for (const auto& [address, allocation] : objects().allocations) used += allocation.size;
  return used;
}

size_t free_bytes() { return device_bytes() - std::min(device_bytes(), used_bytes()); }

const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));

size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Maps addresses that fault when touched: at `place`, or anywhere if that is null.
char* forbid(char* place, size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place != nullptr ? MAP_FIXED : 0);
  void* const start = mmap(place, bytes, PROT_NONE, flags, -1, 0);
  return start != MAP_FAILED ? static_cast<char*>(start) : nullptr;
}

/// The memory ends as near to a forbidden page as its alignment allows.
char* allocate(size_t bytes) {
  const size_t mapped = rounded_up(bytes, page_bytes);
  char* const start = forbid(nullptr, mapped + page_bytes);
  if (start == nullptr || mprotect(start, mapped, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  std::memset(start, poison, mapped);
  return start + mapped - rounded_up(bytes, allocation_alignment);
}

/// Pinned memory counts too, since the device reaches it at the host's address.
char* on_device(api::Pointer address, size_t bytes) {
  if (auto pinned = objects().pinned.upper_bound(address); pinned != objects().pinned.begin()) {
    auto& [start, memory] = *--pinned;
    if (address + bytes <= start + memory.size()) return memory.data() + (address - start);
  }
  auto found = objects().allocations.upper_bound(address);
  require(found != objects().allocations.begin(), "the address is not in device memory");
  const auto& [start, allocation] = *--found;
  require(bytes <= allocation.size && address - start <= allocation.size - bytes,
          "the bytes do not lie within one allocation");
  require(allocation.context == current_context(), "the memory belongs to another context");
  return allocation.bytes.get() + (address - start);
}

/// `locate` checks the addresses and gives the action. A graph calls it again, as its memory may be gone by
/// then.
template <class Locate>
api::Result transfer(size_t bytes, api::Stream stream, Locate locate) {
  return serve_in_context([&] {
    if (bytes == 0) return;
    locate();
    enqueue(stream, [locate] { locate()(); });
  });
}

auto copying(void* to, const void* from, size_t bytes) {
  require(to != nullptr && from != nullptr, "the host's address is null");
  return [=] { std::memmove(to, from, bytes); };
}

char* row_at(const api::Copy3d& copy, const api::Copy3d::Side& side, size_t plane, size_t row) {
  require(side.row_bytes >= copy.width && side.rows_per_plane >= copy.rows, "the rows or planes overlap");
  const size_t offset = (plane * side.rows_per_plane + row) * side.row_bytes;
  return side.memory == api::memory_on_device ? on_device(side.device + offset, copy.width)
                                              : static_cast<char*>(const_cast<void*>(side.host)) + offset;
}

}  // namespace

Objects& objects() {
  static Objects& all = *new Objects;  // Never destroyed: static objects of the program may outlive ours.
  return all;
}

// The addresses are never given out again, so any later use of them faults.
void FreeMemory::operator()(char* bytes) const {
  forbid(bytes - std::bit_cast<uintptr_t>(bytes) % page_bytes, rounded_up(size, page_bytes));
}

api::Result serve(const std::function<void()>& body) {
  const std::scoped_lock lock(driver_mutex);
  try {
    require(initialized, "cuInit has not been called", Status::not_initialized);
    body();
    return 0;
  } catch (const Refusal& refusal) {
    return remember(refusal.status, refusal.why.c_str());
  } catch (const std::bad_alloc&) {
    return remember(Status::out_of_memory, "out of memory");
  } catch (const std::exception& error) {
    return remember(Status::unknown, error.what());
  }
}

api::Result serve_in_context(const std::function<void()>& body) {
  return serve([&] {
    require(current_context() != nullptr, "no context is current", Status::invalid_context);
    require_live(current_context());
    require(current_context() != primary || primary_users > 0, "the primary context was released",
            Status::invalid_context);
    body();
  });
}

api::Context current_context() { return context_depth > 0 ? context_stack[context_depth - 1] : nullptr; }

int device_sm() { return static_cast<int>(setting("CAMSHAFT_STANDIN_SM", 90)); }

int most_shared_per_block() { return shared_per_multiprocessor() - (device_sm() >= 80 ? 1024 : 0); }

extern "C" {

api::Result cuInit(unsigned flags) {
  if (flags != 0) return remember(Status::invalid_value, "the flags must be 0");
  const std::scoped_lock lock(driver_mutex);
  initialized = true;
  return 0;
}

api::Result cuDriverGetVersion(int* version) {
  *version = 13000;
  return 0;
}

/// Unlike the real driver, this says exactly why this thread's last call was refused.
api::Result cuGetErrorString(api::Result result, const char** text) {
  const char* const reason = result == last_result ? last_reason.data() : "an earlier error";
  *text = result == 0 ? "no error" : reason;
  return 0;
}

api::Result cuDeviceGetCount(int* count) {
  return serve([&] { *count = 1; });
}

api::Result cuDeviceGetName(char* name, int capacity, int device) {
  return serve([&] {
    require_device(device);
    require(capacity > 0, "there is no room for the name");
    std::snprintf(name, capacity, "Camshaft host stand-in");
  });
}

api::Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  return serve([&] {
    require_device(device);
    *value = attribute_of_device(attribute);
  });
}

api::Result cuDevicePrimaryCtxRetain(api::Context* context, int device) {
  return serve([&] {
    require_device(device);
    if (primary == nullptr) primary = objects().contexts.add({});
    ++primary_users;
    *context = primary;
  });
}

api::Result cuDevicePrimaryCtxRelease_v2(int device) {
  return serve([&] {
    require_device(device);
    require(primary_users > 0, "the primary context is not retained", Status::invalid_context);
    if (--primary_users == 0) empty_out(primary);
  });
}

api::Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return serve([&] {
    require_device(device);
    *flags = 0;
    *active = primary_users > 0 ? 1 : 0;
  });
}

api::Result cuCtxCreate_v2(api::Context* context, unsigned /*flags*/, int device) {
  return serve([&] {
    require_device(device);
    push(*context = objects().contexts.add({}));
  });
}

api::Result cuCtxDestroy_v2(api::Context context) {
  return serve([&] {
    require_live(context);
    require(context != primary, "the primary context cannot be destroyed", Status::invalid_context);
    if (context == current_context()) --context_depth;
    empty_out(context);
    objects().contexts.remove(context);
  });
}

api::Result cuCtxGetCurrent(api::Context* context) {
  return serve([&] { *context = current_context(); });
}

api::Result cuCtxGetDevice(int* device) {
  return serve_in_context([&] { *device = 0; });
}

api::Result cuCtxPushCurrent_v2(api::Context context) {
  return serve([&] { push(context); });
}

api::Result cuCtxPopCurrent_v2(api::Context* context) {
  return serve([&] {
    require(context_depth > 0, "no context is current", Status::invalid_context);
    if (context != nullptr) *context = current_context();
    --context_depth;
  });
}

api::Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return serve_in_context([&] {
    if (free != nullptr) *free = free_bytes();
    if (total != nullptr) *total = device_bytes();
  });
}

api::Result cuMemAlloc_v2(api::Pointer* address, size_t bytes) {
  return serve_in_context([&] {
    require_no_strict_capture();
    require(bytes > 0, "an allocation cannot be empty");
    require(bytes <= free_bytes(), "out of memory", Status::out_of_memory);
    auto* const memory = allocate(bytes);
    *address = std::bit_cast<api::Pointer>(memory);
    objects().allocations[*address] = {current_context(), bytes, {memory, FreeMemory{bytes}}};
    peak_bytes = std::max(peak_bytes, used_bytes());
  });
}

long camshaft_standin_peak_bytes() {
  const std::scoped_lock lock(driver_mutex);
  return static_cast<long>(std::exchange(peak_bytes, used_bytes()));
}

api::Result cuMemFree_v2(api::Pointer address) {
  return serve_in_context([&] {
    require_no_strict_capture();
    require(address == 0 || objects().allocations.erase(address) == 1, "no allocation starts at the address");
  });
}

api::Result cuMemcpyHtoDAsync_v2(api::Pointer to, const void* from, size_t bytes, api::Stream stream) {
  return transfer(bytes, stream, [=] { return copying(on_device(to, bytes), from, bytes); });
}

api::Result cuMemcpyDtoHAsync_v2(void* to, api::Pointer from, size_t bytes, api::Stream stream) {
  return transfer(bytes, stream, [=] { return copying(to, on_device(from, bytes), bytes); });
}

api::Result cuMemcpyDtoDAsync_v2(api::Pointer to, api::Pointer from, size_t bytes, api::Stream stream) {
  return transfer(bytes, stream,
                  [=] { return copying(on_device(to, bytes), on_device(from, bytes), bytes); });
}

api::Result cuMemcpy3DAsync_v2(const api::Copy3d* described, api::Stream stream) {
  return serve_in_context([&] {
    enqueue(stream, [copy = *described] {
      for (size_t plane = 0; plane < copy.planes; ++plane) {
        for (size_t row = 0; row < copy.rows; ++row)
          std::memmove(row_at(copy, copy.to, plane, row), row_at(copy, copy.from, plane, row), copy.width);
      }
    });
  });
}

api::Result cuMemAllocHost_v2(void** memory, size_t bytes) {
  return serve_in_context([&] {
    require_no_strict_capture();
    std::vector<char> block(bytes, static_cast<char>(poison));
    *memory = block.data();
    objects().pinned.emplace(std::bit_cast<api::Pointer>(*memory), std::move(block));
  });
}

api::Result cuMemFreeHost(void* memory) {
  return serve([&] {
    require(objects().pinned.erase(std::bit_cast<api::Pointer>(memory)) == 1,
            "no pinned memory starts there");
  });
}

api::Result cuMemsetD8Async(api::Pointer to, unsigned char value, size_t bytes, api::Stream stream) {
  return transfer(bytes, stream,
                  [=] { return [=, memory = on_device(to, bytes)] { std::memset(memory, value, bytes); }; });
}

}  // extern "C"
}  // namespace standin
