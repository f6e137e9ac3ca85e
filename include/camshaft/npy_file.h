// .npy files as memory, for tensors that are too large to load.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "camshaft/tensor.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// Maps the file, and gives a tensor that must only be read. One in Fortran order or big-endian is loaded.
Tensor map_npy(const std::filesystem::path& path);

/// A new .npy file, whose elements are written in place. What was at `path` stays until `commit`.
class NpyDraft {
 public:
  /// Reserves the room on the disk, or throws. The elements are of `npy_type(dtype)`.
  NpyDraft(const std::filesystem::path& path, DType dtype, const std::vector<int64_t>& shape);

  /// It stays valid for as long as it is kept.
  [[nodiscard]] Tensor tensor() const { return tensor_; }
  void commit();

 private:
  struct Storage;
  std::shared_ptr<Storage> storage_;
  Tensor tensor_;
};

}  // namespace camshaft
#pragma GCC visibility pop
