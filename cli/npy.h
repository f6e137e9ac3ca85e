// Tensors to and from .npy files, whose element types are fewer.
#pragma once

#include <filesystem>

#include "camshaft/media.h"

namespace camshaft::cli {

/// `tensor` as `dtype` if its own type stands for that, and else as it is.
Tensor stored_as(const Tensor& tensor, DType dtype);

void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace camshaft::cli
