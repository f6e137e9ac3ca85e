// Where a toolkit is installed, holds the declarations in cuda/driver.h to the real ones.
#if __has_include(<cuda.h>)
#include <cuda.h>

#if CUDA_VERSION >= 12000
#include "cuda/driver.h"

namespace camshaft::cuda::api {

static_assert(out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(no_device == CUDA_ERROR_NO_DEVICE);
static_assert(device_multiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(device_is_integrated == CU_DEVICE_ATTRIBUTE_INTEGRATED);
static_assert(device_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(device_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(device_shared_per_multiprocessor == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
static_assert(device_shared_per_block == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(function_most_threads == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(function_most_dynamic_shared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(launch_cluster_size == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
static_assert(launch_dependent == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(stream_non_blocking == CU_STREAM_NON_BLOCKING);
static_assert(event_untimed == CU_EVENT_DISABLE_TIMING);
static_assert(capture_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(replace_dependencies == CU_STREAM_SET_CAPTURE_DEPENDENCIES);
static_assert(tensor_map_u8 == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(tensor_map_tf32 == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
static_assert(tensor_map_f16 == CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
static_assert(tensor_map_fetch_128_bytes == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);

static_assert(sizeof(Result) == sizeof(CUresult));
static_assert(sizeof(Pointer) == sizeof(CUdeviceptr));
static_assert(sizeof(TensorMap) == sizeof(CUtensorMap));

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));

static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));

static_assert(memory_on_host == CU_MEMORYTYPE_HOST && memory_on_device == CU_MEMORYTYPE_DEVICE);
static_assert(sizeof(Copy3d) == sizeof(CUDA_MEMCPY3D));
static_assert(offsetof(Copy3d, from.memory) == offsetof(CUDA_MEMCPY3D, srcMemoryType));
static_assert(offsetof(Copy3d, from.device) == offsetof(CUDA_MEMCPY3D, srcDevice));
static_assert(offsetof(Copy3d, from.row_bytes) == offsetof(CUDA_MEMCPY3D, srcPitch));
static_assert(offsetof(Copy3d, to.host) == offsetof(CUDA_MEMCPY3D, dstHost));
static_assert(offsetof(Copy3d, width) == offsetof(CUDA_MEMCPY3D, WidthInBytes));

using RealNodeParams = CUDA_KERNEL_NODE_PARAMS_v2;
static_assert(sizeof(KernelNodeParams) == sizeof(RealNodeParams));
static_assert(offsetof(KernelNodeParams, grid) == offsetof(RealNodeParams, gridDimX));
static_assert(offsetof(KernelNodeParams, block) == offsetof(RealNodeParams, blockDimX));
static_assert(offsetof(KernelNodeParams, shared_bytes) == offsetof(RealNodeParams, sharedMemBytes));
static_assert(offsetof(KernelNodeParams, parameters) == offsetof(RealNodeParams, kernelParams));
static_assert(offsetof(KernelNodeParams, extra) == offsetof(RealNodeParams, extra));
static_assert(offsetof(KernelNodeParams, kernel) == offsetof(RealNodeParams, kern));
static_assert(offsetof(KernelNodeParams, context) == offsetof(RealNodeParams, ctx));

}  // namespace camshaft::cuda::api
#endif
#endif
