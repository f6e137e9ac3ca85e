// The part of CUDA's driver API that Camshaft uses. It is declared here and loaded at run time, so that one
// binary builds without a toolkit and runs without a GPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace camshaft::cuda {

namespace api {

using Result = int;
using Pointer = uint64_t;
using Context = struct ContextHandle*;
using Module = struct ModuleHandle*;
using Function = struct FunctionHandle*;
using Stream = struct StreamHandle*;
using Event = struct EventHandle*;
using Graph = struct GraphHandle*;
using GraphNode = struct GraphNodeHandle*;
using GraphExec = struct GraphExecHandle*;

constexpr Result out_of_memory = 2;
constexpr Result no_device = 100;

constexpr int device_multiprocessors = 16;
constexpr int device_is_integrated = 18;
constexpr int device_major = 75;
constexpr int device_minor = 76;
constexpr int device_shared_per_multiprocessor = 81;
constexpr int device_shared_per_block = 97;

constexpr int function_most_threads = 0;
constexpr int function_most_dynamic_shared = 8;

constexpr int launch_cluster_size = 4;
constexpr int launch_dependent = 6;

constexpr unsigned stream_non_blocking = 1;
constexpr unsigned event_untimed = 2;
constexpr int capture_relaxed = 2;
constexpr unsigned replace_dependencies = 1;

constexpr int tensor_map_u8 = 0;
constexpr int tensor_map_f16 = 6;
constexpr int tensor_map_tf32 = 11;
constexpr int tensor_map_fetch_128_bytes = 2;

using Extent = std::array<unsigned, 3>;

struct LaunchAttribute {
  int id = 0;
  alignas(8) std::array<unsigned, 16> value = {};
};

struct LaunchConfig {
  Extent grid;
  Extent block;
  unsigned shared_bytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct KernelNodeParams {
  Function function;
  Extent grid;
  Extent block;
  unsigned shared_bytes;
  void** parameters;
  void** extra;
  void* kernel;
  Context context;
};

constexpr int memory_on_host = 1;
constexpr int memory_on_device = 2;

/// Planes of rows of bytes, from one place to another.
struct Copy3d {
  struct Side {
    std::array<size_t, 4> corner = {};
    int memory = 0;
    const void* host = nullptr;
    Pointer device = 0;
    std::array<void*, 2> unused = {};
    size_t row_bytes = 0;
    size_t rows_per_plane = 0;
  };

  Side from;
  Side to;
  size_t width = 0;
  size_t rows = 0;
  size_t planes = 0;
};

struct alignas(64) TensorMap {
  std::array<uint64_t, 16> opaque = {};
  bool operator==(const TensorMap&) const = default;
};

}  // namespace api

// Our name, the exported symbol, and the parameters.
// clang-format off
#define CAMSHAFT_DRIVER_FUNCTIONS(X)                                                                                 \
  X(init, cuInit, unsigned)                                                                                          \
  X(get_version, cuDriverGetVersion, int*)                                                                           \
  X(error_text, cuGetErrorString, api::Result, const char**)                                                         \
  X(device_count, cuDeviceGetCount, int*)                                                                            \
  X(device_name, cuDeviceGetName, char*, int, int)                                                                   \
  X(device_attribute, cuDeviceGetAttribute, int*, int, int)                                                          \
  X(retain_primary, cuDevicePrimaryCtxRetain, api::Context*, int)                                                    \
  X(primary_state, cuDevicePrimaryCtxGetState, int, unsigned*, int*)                                                 \
  X(release_primary, cuDevicePrimaryCtxRelease_v2, int)                                                              \
  X(current_context, cuCtxGetCurrent, api::Context*)                                                                 \
  X(context_device, cuCtxGetDevice, int*)                                                                            \
  X(push_context, cuCtxPushCurrent_v2, api::Context)                                                                 \
  X(pop_context, cuCtxPopCurrent_v2, api::Context*)                                                                  \
  X(memory_info, cuMemGetInfo_v2, size_t*, size_t*)                                                                  \
  X(allocate, cuMemAlloc_v2, api::Pointer*, size_t)                                                                  \
  X(free, cuMemFree_v2, api::Pointer)                                                                                \
  X(upload, cuMemcpyHtoDAsync_v2, api::Pointer, const void*, size_t, api::Stream)                                    \
  X(download, cuMemcpyDtoHAsync_v2, void*, api::Pointer, size_t, api::Stream)                                        \
  X(copy, cuMemcpyDtoDAsync_v2, api::Pointer, api::Pointer, size_t, api::Stream)                                     \
  X(copy_3d, cuMemcpy3DAsync_v2, const api::Copy3d*, api::Stream)                                                    \
  X(allocate_pinned, cuMemAllocHost_v2, void**, size_t)                                                              \
  X(free_pinned, cuMemFreeHost, void*)                                                                               \
  X(fill, cuMemsetD8Async, api::Pointer, unsigned char, size_t, api::Stream)                                         \
  X(load_module, cuModuleLoadData, api::Module*, const void*)                                                        \
  X(unload_module, cuModuleUnload, api::Module)                                                                      \
  X(find_function, cuModuleGetFunction, api::Function*, api::Module, const char*)                                    \
  X(function_attribute, cuFuncGetAttribute, int*, int, api::Function)                                                \
  X(set_function_attribute, cuFuncSetAttribute, api::Function, int, int)                                             \
  X(launch, cuLaunchKernelEx, const api::LaunchConfig*, api::Function, void**, void**)                               \
  X(create_stream, cuStreamCreate, api::Stream*, unsigned)                                                           \
  X(destroy_stream, cuStreamDestroy_v2, api::Stream)                                                                 \
  X(wait_for_stream, cuStreamSynchronize, api::Stream)                                                               \
  X(order_after_event, cuStreamWaitEvent, api::Stream, api::Event, unsigned)                                         \
  X(create_event, cuEventCreate, api::Event*, unsigned)                                                              \
  X(destroy_event, cuEventDestroy_v2, api::Event)                                                                    \
  X(record_event, cuEventRecord, api::Event, api::Stream)                                                            \
  X(wait_for_event, cuEventSynchronize, api::Event)                                                                  \
  X(elapsed_ms, cuEventElapsedTime, float*, api::Event, api::Event)                                                  \
  X(begin_capture, cuStreamBeginCapture_v2, api::Stream, int)                                                        \
  X(end_capture, cuStreamEndCapture, api::Stream, api::Graph*)                                                       \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, int*)                                                  \
  X(is_capturing, cuStreamIsCapturing, api::Stream, int*)                                                            \
  X(capture_info, cuStreamGetCaptureInfo_v2, api::Stream, int*, uint64_t*, api::Graph*, const api::GraphNode**,      \
    size_t*)                                                                                                         \
  X(set_capture_dependencies, cuStreamUpdateCaptureDependencies, api::Stream, api::GraphNode*, size_t, unsigned)     \
  X(destroy_graph, cuGraphDestroy, api::Graph)                                                                       \
  X(instantiate, cuGraphInstantiateWithFlags, api::GraphExec*, api::Graph, unsigned long long)                       \
  X(destroy_graph_exec, cuGraphExecDestroy, api::GraphExec)                                                          \
  X(launch_graph, cuGraphLaunch, api::GraphExec, api::Stream)                                                        \
  X(update_kernel_node, cuGraphExecKernelNodeSetParams_v2, api::GraphExec, api::GraphNode,                           \
    const api::KernelNodeParams*)                                                                                    \
  X(encode_tiled, cuTensorMapEncodeTiled, api::TensorMap*, int, uint32_t, api::Pointer, const uint64_t*,             \
    const uint64_t*, const uint32_t*, const uint32_t*, int, int, int, int)                                           \
  X(encode_im2col, cuTensorMapEncodeIm2col, api::TensorMap*, int, uint32_t, api::Pointer, const uint64_t*,           \
    const uint64_t*, const int*, const int*, uint32_t, uint32_t, const uint32_t*, int, int, int, int)
// clang-format on

/// Throws a device error that names the call.
void check(api::Result result, std::string_view symbol);

/// Calling one throws if it fails; `unchecked` is for destructors and for failures that are expected.
template <class... Parameters>
struct DriverFunction {
  api::Result (*unchecked)(Parameters...) = nullptr;
  std::string_view symbol;

  void operator()(Parameters... parameters) const { check(unchecked(parameters...), symbol); }
};

struct Driver {
#define CAMSHAFT_DECLARE(name, symbol, ...) DriverFunction<__VA_ARGS__> name;
  CAMSHAFT_DRIVER_FUNCTIONS(CAMSHAFT_DECLARE)
#undef CAMSHAFT_DECLARE

  int version = 0;  // 12030 for CUDA 12.3.
};

/// Loads and starts the driver on first use: the library that `$CAMSHAFT_CUDA_DRIVER` names, else the
/// system's. Throws a device error that says why it cannot.
const Driver& driver();

}  // namespace camshaft::cuda
