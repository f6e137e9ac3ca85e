#pragma once

#include "camshaft/video.h"

namespace camshaft::video {

/// Whole pixels. The right and bottom edges lie outside it.
struct PixelArea {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
};

/// Paints on a frame in any format.
class Brush {
 public:
  explicit Brush(const Frame& frame);

  /// Blends `color` over as much of `area` as lies in the frame.
  void fill(const PixelArea& area, const Color& color) const;

 private:
  /// For each of the format's lanes.
  [[nodiscard]] std::array<float, 3> levels_of(const Color& color) const;

  Frame frame_;
};

/// From 0 to 1.
float luminance_of(const Color& color);

}  // namespace camshaft::video
