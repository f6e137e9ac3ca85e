#include "video/annotation/brush.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/numeric.h"
#include "video/frame_layout.h"

namespace camshaft::video {
namespace {

/// Luma from 0 to 1, then the blue and red differences from -0.5 to 0.5.
std::array<float, 3> luma_and_chroma(const Color& color, ColorMatrix matrix) {
  const auto [red, green, blue] = luma_shares_of(matrix);
  const double luma = red * color[0] + green * color[1] + blue * color[2];
  return {static_cast<float>(luma), static_cast<float>((color[2] - luma) / (2 * (1 - blue))),
          static_cast<float>((color[0] - luma) / (2 * (1 - red)))};
}

}  // namespace

float luminance_of(const Color& color) { return luma_and_chroma(color, ColorMatrix::bt601)[0]; }

Brush::Brush(const Frame& frame) : frame_(checked_frame(frame, 0)) {
  if (frame.memory != Memory::host)
    throw argument_error("cannot draw on a frame in device memory").hint("copy it to the host first");
}

std::array<float, 3> Brush::levels_of(const Color& color) const {
  if (frame_.format == PixelFormat::gray) return {255 * luminance_of(color)};
  if (!is_yuv(frame_.format)) return {255 * color[0], 255 * color[1], 255 * color[2]};
  const auto [luma, blue, red] = luma_and_chroma(color, frame_.matrix);
  if (frame_.is_full_range) return {255 * luma, 128 + 255 * blue, 128 + 255 * red};
  return {16 + 219 * luma, 128 + 224 * blue, 128 + 224 * red};
}

void Brush::fill(const PixelArea& area, const Color& color) const {
  const PixelArea inside = {std::max(area.left, 0), std::max(area.top, 0), std::min(area.right, frame_.width),
                            std::min(area.bottom, frame_.height)};
  if (inside.left >= inside.right || inside.top >= inside.bottom) return;
  const std::array lanes = lanes_of(frame_.format);
  const std::array levels = levels_of(color);
  const float opacity = std::clamp(color[3], 0.0F, 1.0F);
  for (size_t k = 0; k < (frame_.format == PixelFormat::gray ? 1 : lanes.size()); ++k) {
    const auto [plane, offset, step] = lanes.at(k);
    const auto [data, stride] = frame_.planes.at(plane);
    uint8_t* const first = static_cast<uint8_t*>(const_cast<void*>(data)) + offset;
    const int side = subsampling_of(plane);
    const int64_t left = inside.left / side;
    const int64_t right = ceil_div(inside.right, side);
    const float paint = opacity * std::clamp(levels.at(k), 0.0F, 255.0F);
    for (int64_t y = inside.top / side; y < ceil_div(inside.bottom, side); ++y) {
      for (int64_t x = left; x < right; ++x) {
        uint8_t& sample = first[y * stride + x * step];
        sample = static_cast<uint8_t>(std::lrint(paint + (1 - opacity) * sample));
      }
    }
  }
}

}  // namespace camshaft::video
