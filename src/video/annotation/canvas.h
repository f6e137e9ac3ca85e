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
class Canvas {
 public:
  explicit Canvas(const Frame& frame);

  /// Blends `color` over as much of `area` as lies in the frame.
  void fill(const PixelArea& area, const Color& color) const;

 private:
  /// Where the samples of one component lie.
  struct Component {
    uint8_t* first = nullptr;
    int64_t stride = 0;
    int step = 1;
    int shift = 0;  // 1 where a sample covers two pixels by two.
  };

  void add_interleaved(int plane, int step, std::initializer_list<int> offsets, int shift = 0);
  [[nodiscard]] std::array<float, 3> levels_of(const Color& color) const;

  Frame frame_;
  std::vector<Component> components_;  // Red, green and blue; or luma, and then any chroma.
};

/// From 0 to 1.
float luminance_of(const Color& color);

}  // namespace camshaft::video
