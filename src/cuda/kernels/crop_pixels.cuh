// One pixel of a network's input, from a video frame: colour conversion, scaling, letterboxing and
// normalisation. The CPU compiles this same file, so both devices give the same values.
#pragma once

namespace camshaft::video {

/// One of a picture's three components, from the crop's corner on.
struct Component {
  const unsigned char* data;
  int row_bytes;
  int step;
};

struct YuvMatrix {
  float black, luma, red_v, green_u, green_v, blue_u;
};

struct Area {
  int left, top, width, height;
};

/// A part of a frame, and where it goes in the network's input.
struct CropPixels {
  Component components[3];  // Red, green and blue; or luma, and two chromas of half the size.
  YuvMatrix matrix;
  int width, height;
  Area target;
  bool is_yuv;
};

/// The network's input.
struct Canvas {
  const float* means;  // For each pixel and channel; null if `offsets` apply.
  float offsets[3];
  float scale;
  int width, height, channels;
  bool is_bgr, is_bilinear, channels_last;
};

/// A launch's parameters are limited to 4 KiB.
constexpr int crops_per_launch = 32;

struct CropLaunch {
  Canvas canvas;
  void* input;
  CropPixels crops[crops_per_launch];
};

struct Rgb {
  float red, green, blue;
};

inline float clamped(float value, float most) {
  if (value < 0) return 0;
  return value > most ? most : value;
}

inline int nearest_level(float value) { return static_cast<int>(clamped(value, 255) + 0.5F); }

inline float sample_at(const Component& component, int x, int y) {
  return component.data[static_cast<long long>(y) * component.row_bytes + x * component.step];
}

inline Rgb color_at(const CropPixels& crop, int x, int y) {
  const float first = sample_at(crop.components[0], x, y);
  if (!crop.is_yuv) return {first, sample_at(crop.components[1], x, y), sample_at(crop.components[2], x, y)};
  const YuvMatrix& matrix = crop.matrix;
  const float luma = (first - matrix.black) * matrix.luma;
  const float u = sample_at(crop.components[1], x >> 1, y >> 1) - 128;
  const float v = sample_at(crop.components[2], x >> 1, y >> 1) - 128;
  return {clamped(luma + matrix.red_v * v, 255), clamped(luma + matrix.green_u * u + matrix.green_v * v, 255),
          clamped(luma + matrix.blue_u * u, 255)};
}

/// The pixel of `from` under the centre of pixel `position` of `to`.
inline int nearest_source(unsigned position, unsigned from, unsigned to) {
  return static_cast<int>((2 * position + 1) * from / (2 * to));
}

/// The two pixels around that centre, and the share of the second.
struct Neighbours {
  int first, second;
  float share;
};

inline Neighbours neighbours_of(int position, int from, int to) {
  const int twice = (2 * position + 1) * from - to;
  if (twice <= 0) return {0, 0, 0};
  const int first = twice / (2 * to);
  return {first, first + 1 < from ? first + 1 : first,
          static_cast<float>(twice - first * 2 * to) / static_cast<float>(2 * to)};
}

inline Rgb blend(const Rgb& a, const Rgb& b, float share) {
  return {a.red + (b.red - a.red) * share, a.green + (b.green - a.green) * share,
          a.blue + (b.blue - a.blue) * share};
}

/// Black outside the crop's target.
inline Rgb scaled_color_at(const CropPixels& crop, bool is_bilinear, int x, int y) {
  const Area& target = crop.target;
  x -= target.left;
  y -= target.top;
  if (x < 0 || y < 0 || x >= target.width || y >= target.height) return {0, 0, 0};
  if (!is_bilinear)
    return color_at(crop, nearest_source(x, crop.width, target.width),
                    nearest_source(y, crop.height, target.height));
  const Neighbours across = neighbours_of(x, crop.width, target.width);
  const Neighbours down = neighbours_of(y, crop.height, target.height);
  const auto in_row = [&](int row) {
    return blend(color_at(crop, across.first, row), color_at(crop, across.second, row), across.share);
  };
  return blend(in_row(down.first), in_row(down.second), down.share);
}

/// Calls `store(index, value)` for each channel of one pixel, with its index among the crop's elements.
template <class Store>
inline void paint_pixel(const Canvas& canvas, const CropPixels& crop, int x, int y, const Store& store) {
  const Rgb color = scaled_color_at(crop, canvas.is_bilinear, x, y);
  const int pixel = y * canvas.width + x;
  const auto paint = [&](int channel, float level) {
    const int interleaved = pixel * canvas.channels + channel;
    const float mean = canvas.means != nullptr ? canvas.means[interleaved] : canvas.offsets[channel];
    store(canvas.channels_last ? interleaved : channel * canvas.width * canvas.height + pixel,
          canvas.scale * (static_cast<float>(nearest_level(level)) - mean));
  };
  if (canvas.channels == 1) {
    paint(0, 0.299F * color.red + 0.587F * color.green + 0.114F * color.blue);
    return;
  }
  paint(0, canvas.is_bgr ? color.blue : color.red);
  paint(1, color.green);
  paint(2, canvas.is_bgr ? color.red : color.blue);
}

}  // namespace camshaft::video
