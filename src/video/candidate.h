#pragma once

namespace camshaft::video {

/// A box that a network proposes, in the pixels of its input.
struct Candidate {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
  float score = 0;
  int class_id = 0;

  [[nodiscard]] float width() const { return right - left; }
  [[nodiscard]] float height() const { return bottom - top; }
  [[nodiscard]] float area() const { return width() * height(); }
};

}  // namespace camshaft::video
