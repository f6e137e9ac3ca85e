// Arrays that are read a piece at a time, so that a file may be larger than the memory.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "camshaft/tensor.h"

namespace camshaft::media {

struct ArrayReader {
  DType dtype = DType::f32;
  std::vector<int64_t> shape;
  /// Fills its argument with the next elements, in row-major order.
  std::function<void(std::span<std::byte>)> read;

  /// `owner` is kept alive with the reader.
  static ArrayReader of(Tensor tensor, std::shared_ptr<const void> owner = nullptr);
};

/// By name. One that nobody opens, such as a file's labels, may hold anything.
using Arrays = std::map<std::string, std::function<ArrayReader()>, std::less<>>;

/// NumPy's name for an array that was saved without one.
std::string positional_name(size_t position);

/// Whether it begins as a zip archive of .npy files does.
bool is_npz(std::string_view content);

/// The one array of a .npy file, which has no name, or those of a .npz file. Errors leave the path for the
/// caller to add.
Arrays arrays_in(const std::filesystem::path& path, const Blob& content);

}  // namespace camshaft::media
