// From a picture to the tensor that a model's input takes.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "camshaft/engine.h"
#include "camshaft/media.h"
#include "media/picture.h"

namespace camshaft::media {
namespace {

using Colour = std::array<double, Picture::channels>;

/// How an input holds pictures.
struct Frame {
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  bool channels_last = false;
  std::vector<int64_t> shape;
};

/// At least one pixel.
int64_t scaled(int64_t size, double factor) {
  return std::max<int64_t>(1, std::llrint(static_cast<double>(size) * factor));
}

double ratio(int64_t above, int64_t below) { return static_cast<double>(above) / static_cast<double>(below); }

Error not_for_pictures(const Port& input) {
  return argument_error("this is a picture, but input {} takes {}", in_quotes(input.name), describe(input))
      .hint(
          "pictures fit float or u8 inputs, NCHW or NHWC, with 1 or 3 channels; if that axis is open, use "
          "--shape");
}

Frame frame_for(const Picture& picture, const Port& input) {
  const size_t rank = input.axes.size();
  if ((rank != 3 && rank != 4) || (!is_float(input.dtype) && input.dtype != DType::u8))
    throw not_for_pictures(input);
  const auto size = [&](size_t axis) { return input.axes[rank - 3 + axis].size; };
  const auto holds_channels = [&](size_t axis) { return size(axis) == 1 || size(axis) == 3; };
  if (!holds_channels(0) && !holds_channels(2)) throw not_for_pictures(input);

  const bool last = !holds_channels(0);
  Frame frame{size(last ? 2 : 0), size(last ? 0 : 1), size(last ? 1 : 2), last};
  if (frame.height == 0 || frame.width == 0) throw not_for_pictures(input);
  if (frame.height < 0)
    frame.height = scaled(picture.height(), frame.width < 0 ? 1 : ratio(frame.width, picture.width()));
  if (frame.width < 0) frame.width = scaled(picture.width(), ratio(frame.height, picture.height()));

  frame.shape = {frame.height, frame.width};
  frame.shape.insert(last ? frame.shape.end() : frame.shape.begin(), frame.channels);
  if (rank == 4) frame.shape.insert(frame.shape.begin(), input.axes[0].size < 0 ? 1 : input.axes[0].size);
  return frame;
}

/// The run of source pixels that make one resized pixel. A letterbox's bars have none.
struct Taps {
  int64_t first = 0;
  std::vector<double> weights;
};

/// Resizes an axis from `source` pixels to `resized`, and centres that on `target` pixels. The filter is a
/// triangle, widened when shrinking so that every source pixel counts: bilinear with antialiasing.
std::vector<Taps> taps_along(int64_t source, int64_t resized, int64_t target) {
  const double step = ratio(source, resized);
  const double radius = std::max(step, 1.0);
  std::vector<Taps> axis(target);
  for (int64_t i = 0; i < target; ++i) {
    const int64_t position = i - (target - resized) / 2;
    if (position < 0 || position >= resized) continue;
    const double centre = (static_cast<double>(position) + 0.5) * step;
    Taps& taps = axis[i];
    taps.first = std::max<int64_t>(0, std::llround(centre - radius));
    double total = 0;
    for (int64_t j = taps.first; j < std::min<int64_t>(source, std::llround(centre + radius)); ++j)
      total += taps.weights.emplace_back(
          std::max(0.0, 1 - std::abs(static_cast<double>(j) + 0.5 - centre) / radius));
    for (double& weight : taps.weights) weight /= total;
  }
  return axis;
}

/// A picture as it looks in a frame.
class ResizedPicture {
 public:
  ResizedPicture(const Picture& picture, const Frame& frame, const Preprocessing& how)
      : picture_(picture), pad_(how.pad) {
    double down = ratio(frame.height, picture.height());
    double across = ratio(frame.width, picture.width());
    if (how.resize == Resize::crop) down = across = std::max(down, across);
    if (how.resize == Resize::letterbox) down = across = std::min(down, across);
    rows_ = taps_along(picture.height(), scaled(picture.height(), down), frame.height);
    columns_ = taps_along(picture.width(), scaled(picture.width(), across), frame.width);
  }

  /// Levels from 0 to 255.
  [[nodiscard]] Colour at(int64_t y, int64_t x) const {
    const Taps& down = rows_[y];
    const Taps& across = columns_[x];
    if (down.weights.empty() || across.weights.empty()) return {pad_, pad_, pad_};
    Colour colour{};
    int64_t row = down.first;
    for (const double row_weight : down.weights) {
      const uint16_t* sample = picture_.row(row++) + across.first * Picture::channels;
      for (const double column_weight : across.weights) {
        for (double& level : colour) level += row_weight * column_weight * *sample++;
      }
    }
    for (double& level : colour) level /= Picture::level_step;
    return colour;
  }

 private:
  const Picture& picture_;
  double pad_;
  std::vector<Taps> rows_;
  std::vector<Taps> columns_;
};

void require_suitable(const Preprocessing& how, const Port& input, const Frame& frame) {
  if (input.dtype == DType::u8 &&
      (how.scale.value_or(1) != 1 || !how.mean.empty() || !how.deviation.empty())) {
    throw argument_error("input {} takes u8 pixels as they are", in_quotes(input.name))
        .hint("leave out --scale, --mean and --std");
  }
  const auto is_per_channel = [](const std::vector<double>& values) {
    return values.size() <= 1 || values.size() == 3;
  };
  if (!is_per_channel(how.mean) || !is_per_channel(how.deviation))
    throw argument_error("a picture's mean and standard deviation each need one number or three");
  if (std::ranges::count(how.deviation, 0.0) > 0)
    throw argument_error("a picture's standard deviation cannot be 0");
  if (frame.channels == 1 && (how.mean.size() > 1 || how.deviation.size() > 1))
    throw argument_error("input {} has one channel, but --mean or --std has three numbers",
                         in_quotes(input.name));
}

double level_in(const Colour& colour, int64_t channel, const Frame& frame, ChannelOrder order) {
  if (frame.channels == 1) return 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2];  // ITU-R BT.601.
  return colour[order == ChannelOrder::rgb ? channel : 2 - channel];
}

double normalised(double level, int64_t channel, const Preprocessing& how) {
  const auto pick = [channel](const std::vector<double>& values, double otherwise) {
    return values.empty() ? otherwise : values[channel % std::ssize(values)];
  };
  return (level * how.scale.value_or(1.0 / 255) - pick(how.mean, 0)) / pick(how.deviation, 1);
}

Tensor preprocess(const Picture& picture, const Port& input, const Preprocessing& how) {
  const Frame frame = frame_for(picture, input);
  require_suitable(how, input, frame);
  Tensor batch(DType::f32, frame.shape);
  if (batch.size() == 0) throw not_for_pictures(input);
  const ResizedPicture resized(picture, frame, how);

  const std::span<float> values = batch.values<float>();
  const int64_t pixels = frame.height * frame.width;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const Colour colour = resized.at(pixel / frame.width, pixel % frame.width);
    for (int64_t channel = 0; channel < frame.channels; ++channel) {
      const double level = level_in(colour, channel, frame, how.order);
      values[frame.channels_last ? pixel * frame.channels + channel : channel * pixels + pixel] =
          static_cast<float>(input.dtype == DType::u8 ? std::round(level) : normalised(level, channel, how));
    }
  }
  const int64_t each = pixels * frame.channels;
  for (int64_t at = each; at < batch.size(); at += each)
    std::copy_n(values.begin(), each, values.begin() + at);
  return batch.converted(input.dtype);
}

}  // namespace
}  // namespace camshaft::media

camshaft::Tensor camshaft::decode_picture(std::string_view content, const Port& input,
                                          const Preprocessing& how) {
  return media::preprocess(media::decode(content), input, how);
}
