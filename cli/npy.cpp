#include "npy.h"

#include "files.h"

namespace camshaft::cli {

Tensor stored_as(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == npy_type(dtype) ? tensor.converted(dtype) : tensor;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const Tensor elements = tensor.converted(npy_type(tensor.dtype()));
  write_file(path, {npy_header(tensor.dtype(), tensor.shape()),
                    {reinterpret_cast<const char*>(elements.data()), elements.bytes()}});
}

}  // namespace camshaft::cli
