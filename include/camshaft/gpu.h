// For a caller who has device pointers before there is an engine.
#pragma once

#include <cstddef>

#pragma GCC visibility push(default)
namespace camshaft {

/// Whether this process can see an NVIDIA GPU, even one that Camshaft cannot use.
bool has_gpu();

/// Copies from the GPU of the calling thread's current CUDA context, or else the first, once the default
/// stream has done what it was given.
void download_from_gpu(void* to, const void* from, size_t bytes);

}  // namespace camshaft
#pragma GCC visibility pop
