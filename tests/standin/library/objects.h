// What the files of the driver's half share: its objects, and how a call fails.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "../twins/machine.h"
#include "cuda/driver.h"

namespace standin {

namespace api = camshaft::cuda::api;

// Declaring them from Camshaft's own table makes a definition with other parameters an error.
#pragma GCC visibility push(default)
extern "C" {
#define STANDIN_DECLARE(name, symbol, ...) api::Result symbol(__VA_ARGS__);
CAMSHAFT_DRIVER_FUNCTIONS(STANDIN_DECLARE)
#undef STANDIN_DECLARE

// For tests.
api::Result cuCtxCreate_v2(api::Context* context, unsigned flags, int device);
api::Result cuCtxDestroy_v2(api::Context context);
long camshaft_standin_instantiations();
long camshaft_standin_launches();
long camshaft_standin_waits();
/// The most that was allocated at once since the last call.
long camshaft_standin_peak_bytes();
}
#pragma GCC visibility pop

enum class Status : uint16_t {
  invalid_value = 1,
  out_of_memory = api::out_of_memory,
  not_initialized = 3,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  launch_failed = 719,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_isolation = 905,
  captured_event = 907,
  invalid_cluster_size = 912,
  unknown = 999,
};

struct Refusal {
  Status status;
  std::string why;
};

inline void require(bool condition, const char* why, Status status = Status::invalid_value) {
  if (!condition) throw Refusal{status, why};
}

/// Runs the body of a driver call under the one lock, and turns a `Refusal` into its result.
api::Result serve(const std::function<void()>& body);

/// The same, for a call that needs a current context.
api::Result serve_in_context(const std::function<void()>& body);

api::Context current_context();
int device_sm();
int most_shared_per_block();

/// The live objects of one kind, so that a stale handle is refused.
template <class Object>
class Pool {
 public:
  Object* add(Object object) {
    auto owner = std::make_unique<Object>(std::move(object));
    Object* const handle = owner.get();
    objects_[handle] = std::move(owner);
    return handle;
  }

  Object& operator[](Object* handle) const {
    require(objects_.contains(handle), "the handle is stale or was never made", Status::invalid_handle);
    return *handle;
  }

  void remove(Object* handle) { objects_.erase(&(*this)[handle]); }

  template <class Predicate>
  void remove_if(Predicate predicate) {
    std::erase_if(objects_, [&](const auto& entry) { return predicate(*entry.second); });
  }

  [[nodiscard]] bool contains(Object* handle) const { return objects_.contains(handle); }
  [[nodiscard]] const auto& all() const { return objects_; }

 private:
  std::map<Object*, std::unique_ptr<Object>> objects_;
};

struct KernelCall {
  api::Function function;
  api::Extent grid;
  api::Extent block;
  unsigned shared_bytes;
  unsigned cluster = 1;
  bool dependent = false;
  std::vector<api::TensorMap> arguments;  // Of this type only for its alignment.

  /// Checks the call as the driver does, and copies its arguments.
  void bind(void** parameters, void** extra);
  void operator()() const;
};

using Work = std::variant<KernelCall, std::function<void()>>;

/// Does the work now, or records it if the stream is being captured.
void enqueue(api::Stream stream, Work work);

/// Refuses a call that a capture forbids unless it, or the calling thread, is relaxed.
void require_no_strict_capture();

struct Capture {
  api::Graph graph;
  api::Stream origin;
  uint64_t id;
  std::optional<std::thread::id> strict_for;
  bool invalidated = false;
  /// Of the next node. All the streams of a capture count as one.
  std::vector<uint64_t> dependencies;
};

struct FreeMemory {
  size_t size;
  void operator()(char* bytes) const;
};

struct Allocation {
  api::Context context;
  size_t size;
  std::unique_ptr<char, FreeMemory> bytes;
};

}  // namespace standin

namespace camshaft::cuda::api {

struct ContextHandle {};

struct ModuleHandle {
  Context context;
  std::shared_ptr<void> library;
};

struct FunctionHandle {
  Module module;
  std::string name;
  void* entry;
  const standin::Signature* signature;
  int most_threads;
  int most_shared = 48 << 10;
};

struct StreamHandle {
  Context context;
  std::shared_ptr<standin::Capture> capture;
  GraphNode last_node = nullptr;
};

struct EventHandle {
  Context context;
  bool timed;
  std::optional<std::chrono::steady_clock::time_point> time;
  std::shared_ptr<standin::Capture> capture;
};

struct GraphNodeHandle {
  uint64_t id;
  standin::Work work;
  std::vector<uint64_t> dependencies;
};

struct GraphHandle {
  std::vector<GraphNode> nodes;
};

struct GraphExecHandle {
  Context context;
  std::map<uint64_t, standin::Work> work;  // By node.
  std::vector<uint64_t> order;
};

}  // namespace camshaft::cuda::api

namespace standin {

struct Objects {
  Pool<api::ContextHandle> contexts;
  Pool<api::ModuleHandle> modules;
  Pool<api::FunctionHandle> functions;
  Pool<api::StreamHandle> streams;
  Pool<api::EventHandle> events;
  Pool<api::GraphHandle> graphs;
  Pool<api::GraphNodeHandle> nodes;
  Pool<api::GraphExecHandle> executables;
  std::map<api::Pointer, Allocation> allocations;
  std::map<api::Pointer, std::vector<char>> pinned;
};

Objects& objects();

inline void require_current(api::Context owner) {
  require(owner == current_context(), "the object belongs to another context", Status::invalid_handle);
}

}  // namespace standin
