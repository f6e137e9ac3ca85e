// How a picture becomes the tensor that a model's input takes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)
namespace camshaft {

enum class Resize : uint8_t {
  stretch,    ///< Fills the input, whatever that does to proportions.
  crop,       ///< Fills the input, and loses the picture's edges.
  letterbox,  ///< Fits inside the input, between grey bars.
};

enum class ChannelOrder : uint8_t { rgb, bgr };

/// Each value is `(pixel * scale - mean) / deviation`, for a pixel from 0 to 255.
struct Preprocessing {
  Resize resize = Resize::stretch;
  double pad = 114;  ///< What YOLO was trained with.
  ChannelOrder order = ChannelOrder::rgb;
  std::optional<double> scale;    ///< 1/255 unless set.
  std::vector<double> mean;       ///< None, one for all channels, or one for each.
  std::vector<double> deviation;  ///< Likewise.

  bool operator==(const Preprocessing&) const = default;
};

}  // namespace camshaft
#pragma GCC visibility pop
