// Decoding JPEG and PNG.
#pragma once

#include <cstdint>
#include <string_view>

#include "camshaft/tensor.h"

namespace camshaft::media {

/// Red, green and blue at 16 bits each, row by row.
class Picture {
 public:
  static constexpr int64_t channels = 3;
  /// An 8-bit level times this is the 16-bit one.
  static constexpr int level_step = 257;

  /// Black. Refuses sizes that no camera makes.
  Picture(int64_t height, int64_t width);

  [[nodiscard]] int64_t height() const { return samples_.shape()[0]; }
  [[nodiscard]] int64_t width() const { return samples_.shape()[1]; }
  [[nodiscard]] uint16_t* row(int64_t y) {
    return samples_.values<uint16_t>().data() + y * width() * channels;
  }
  [[nodiscard]] const uint16_t* row(int64_t y) const {
    return samples_.values<uint16_t>().data() + y * width() * channels;
  }

 private:
  Tensor samples_;
};

/// Drops any transparency, and turns the picture the way up that its EXIF data asks for.
Picture decode(std::string_view content);

}  // namespace camshaft::media
