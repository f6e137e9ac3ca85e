// NumPy's .npy format. Its public half is in camshaft/media.h.
#pragma once

#include <string_view>
#include <vector>

#include "camshaft/tensor.h"

namespace camshaft::media {

struct NpyHeader {
  /// The start of a file that tells how long its header is. Every header is longer.
  static constexpr size_t preamble_bytes = 12;

  size_t bytes = 0;  // Before the first element.
  DType dtype = DType::f32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;

  static size_t bytes_of(std::string_view start);
  static NpyHeader parse(std::string_view content);

  /// Whether the elements follow as a tensor holds them.
  [[nodiscard]] bool is_plain() const { return !big_endian && !fortran_order; }
  /// Throws unless a file of this length holds exactly the elements.
  void check_length(size_t file_bytes) const;
};

}  // namespace camshaft::media
