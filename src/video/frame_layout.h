// Where a frame keeps its samples, and what they mean.
#pragma once

#include "camshaft/video.h"

namespace camshaft::video {

constexpr int largest_frame_side = 32768;

/// Where a format keeps one of its three components.
struct Lane {
  int plane = 0;
  int offset = 0;
  int step = 1;
};

/// Red, green and blue, which for gray are one and the same; or luma and the two chromas.
std::array<Lane, 3> lanes_of(PixelFormat format);

inline bool is_yuv(PixelFormat format) { return format == PixelFormat::nv12 || format == PixelFormat::i420; }

/// Every plane but the first holds chroma, at half the size.
inline int subsampling_of(size_t plane) { return plane == 0 ? 1 : 2; }

/// How much red, green and blue each add to luma.
std::array<double, 3> luma_shares_of(ColorMatrix matrix);

/// The frame with every stride filled in. Throws, calling it by `number`, if it is not a sound one.
Frame checked_frame(Frame frame, size_t number);

/// From a plane's first byte to its last; 0 for a plane that the format lacks.
size_t plane_bytes(const Frame& frame, size_t plane);

}  // namespace camshaft::video
