#include "video/annotation/canvas.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace camshaft::video {
namespace {

/// Luma from 0 to 1, then the blue and red differences from -0.5 to 0.5.
std::array<float, 3> luma_and_chroma(const Color& color, ColorMatrix matrix) {
  constexpr std::array<std::array<float, 2>, 3> red_and_blue_shares = {
      {{0.299F, 0.114F}, {0.2126F, 0.0722F}, {0.2627F, 0.0593F}}};
  const auto [red, blue] = red_and_blue_shares.at(static_cast<size_t>(matrix));
  const float luma = red * color[0] + (1 - red - blue) * color[1] + blue * color[2];
  return {luma, (color[2] - luma) / (2 * (1 - blue)), (color[0] - luma) / (2 * (1 - red))};
}

}  // namespace

float luminance_of(const Color& color) { return luma_and_chroma(color, ColorMatrix::bt601)[0]; }

Canvas::Canvas(const Frame& frame) : frame_(frame) {
  if (frame.memory != Memory::host)
    throw argument_error("cannot draw on a frame in device memory").hint("copy it to the host first");
  switch (frame.format) {
    case PixelFormat::rgb: add_interleaved(0, 3, {0, 1, 2}); break;
    case PixelFormat::bgr: add_interleaved(0, 3, {2, 1, 0}); break;
    case PixelFormat::rgba: add_interleaved(0, 4, {0, 1, 2}); break;
    case PixelFormat::bgra: add_interleaved(0, 4, {2, 1, 0}); break;
    case PixelFormat::gray: add_interleaved(0, 1, {0}); break;
    case PixelFormat::nv12:
      add_interleaved(0, 1, {0});
      add_interleaved(1, 2, {0, 1}, 1);
      break;
    case PixelFormat::i420:
      add_interleaved(0, 1, {0});
      add_interleaved(1, 1, {0}, 1);
      add_interleaved(2, 1, {0}, 1);
      break;
  }
}

void Canvas::add_interleaved(int plane, int step, std::initializer_list<int> offsets, int shift) {
  const auto& [data, stride] = frame_.planes.at(plane);
  if (data == nullptr) throw argument_error("cannot draw on a frame whose plane {} is null", plane);
  const int64_t unpadded = int64_t{step} * ((frame_.width + shift) >> shift);
  auto* const start = static_cast<uint8_t*>(const_cast<void*>(data));
  for (const int offset : offsets)
    components_.push_back({start + offset, stride != 0 ? stride : unpadded, step, shift});
}

std::array<float, 3> Canvas::levels_of(const Color& color) const {
  if (frame_.format == PixelFormat::gray) return {255 * luminance_of(color)};
  if (frame_.format != PixelFormat::nv12 && frame_.format != PixelFormat::i420)
    return {255 * color[0], 255 * color[1], 255 * color[2]};
  const auto [luma, blue, red] = luma_and_chroma(color, frame_.matrix);
  if (frame_.is_full_range) return {255 * luma, 128 + 255 * blue, 128 + 255 * red};
  return {16 + 219 * luma, 128 + 224 * blue, 128 + 224 * red};
}

void Canvas::fill(const PixelArea& area, const Color& color) const {
  const PixelArea inside = {std::max(area.left, 0), std::max(area.top, 0), std::min(area.right, frame_.width),
                            std::min(area.bottom, frame_.height)};
  if (inside.left >= inside.right || inside.top >= inside.bottom) return;
  const std::array<float, 3> levels = levels_of(color);
  const float opacity = std::clamp(color[3], 0.0F, 1.0F);
  for (size_t k = 0; const auto& [first, stride, step, shift] : components_) {
    const float paint = opacity * std::clamp(levels.at(k++), 0.0F, 255.0F);
    for (int64_t y = inside.top >> shift; y < (inside.bottom + shift) >> shift; ++y) {
      for (int64_t x = inside.left >> shift; x < (inside.right + shift) >> shift; ++x) {
        uint8_t& sample = first[y * stride + x * step];
        sample = static_cast<uint8_t>(std::lrint(paint + (1 - opacity) * sample));
      }
    }
  }
}

}  // namespace camshaft::video
