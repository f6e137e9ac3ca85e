#include "video/frame_layout.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/numeric.h"

namespace camshaft::video {
namespace {

int64_t row_bytes_of(const Frame& frame, size_t plane) {
  const std::array lanes = lanes_of(frame.format);
  const auto* const lane = std::ranges::find(lanes, static_cast<int>(plane), &Lane::plane);
  return lane == lanes.end() ? 0 : ceil_div(frame.width, subsampling_of(plane)) * lane->step;
}

}  // namespace

std::array<Lane, 3> lanes_of(PixelFormat format) {
  switch (format) {
    case PixelFormat::rgb: return {{{0, 0, 3}, {0, 1, 3}, {0, 2, 3}}};
    case PixelFormat::bgr: return {{{0, 2, 3}, {0, 1, 3}, {0, 0, 3}}};
    case PixelFormat::rgba: return {{{0, 0, 4}, {0, 1, 4}, {0, 2, 4}}};
    case PixelFormat::bgra: return {{{0, 2, 4}, {0, 1, 4}, {0, 0, 4}}};
    case PixelFormat::gray: return {};
    case PixelFormat::nv12: return {{{0, 0, 1}, {1, 0, 2}, {1, 1, 2}}};
    case PixelFormat::i420: return {{{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}};
  }
  throw argument_error("there is no pixel format {}", static_cast<int>(format));
}

std::array<double, 3> luma_shares_of(ColorMatrix matrix) {
  constexpr std::array<std::array<double, 2>, 3> red_and_blue = {
      {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}}};
  const auto [red, blue] = red_and_blue.at(static_cast<size_t>(matrix));
  return {red, 1 - red - blue, blue};
}

Frame checked_frame(Frame frame, size_t number) {
  if (std::min(frame.width, frame.height) < 1 || std::max(frame.width, frame.height) > largest_frame_side) {
    throw argument_error("frame {} is {}x{}, but a side must be from 1 to {}", number, frame.width,
                         frame.height, largest_frame_side);
  }
  for (size_t k = 0; k < frame.planes.size(); ++k) {
    const int64_t row_bytes = row_bytes_of(frame, k);
    if (row_bytes == 0) continue;
    Plane& plane = frame.planes[k];
    if (plane.data == nullptr) throw argument_error("plane {} of frame {} is a null pointer", k, number);
    if (plane.stride == 0) plane.stride = row_bytes;
    if (plane.stride < row_bytes || !std::in_range<int>(plane.stride)) {
      throw argument_error("plane {} of frame {} has a stride of {}, for rows of {} bytes", k, number,
                           plane.stride, row_bytes);
    }
  }
  return frame;
}

size_t plane_bytes(const Frame& frame, size_t plane) {
  const int64_t row_bytes = row_bytes_of(frame, plane);
  const int rows = ceil_div(frame.height, subsampling_of(plane));
  return row_bytes == 0 ? 0 : (rows - 1) * frame.planes.at(plane).stride + row_bytes;
}

}  // namespace camshaft::video
