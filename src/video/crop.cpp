#include "video/crop.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/numeric.h"

namespace camshaft::video {
namespace {

YuvMatrix matrix_of(const Frame& frame) {
  const auto [red, green, blue] = luma_shares_of(frame.matrix);
  const double chroma = frame.is_full_range ? 2 : 2 * 255.0 / 224;
  return {.black = frame.is_full_range ? 0.0F : 16.0F,
          .luma = frame.is_full_range ? 1 : 255.0F / 219,
          .red_v = static_cast<float>(chroma * (1 - red)),
          .green_u = static_cast<float>(-chroma * (1 - blue) * blue / green),
          .green_v = static_cast<float>(-chroma * (1 - red) * red / green),
          .blue_u = static_cast<float>(chroma * (1 - blue))};
}

/// Even in both its start and its size, so that it cuts through no chroma sample.
std::pair<int, int> even_span(float start, float size, int limit) {
  const auto whole = [&](float value) {
    return static_cast<int>(std::min(value, static_cast<float>(limit)));
  };
  if (!std::isfinite(start + size) || size < 0 || start + size < 0) return {0, 0};
  const int first = start > 0 ? round_up(whole(start), 2) : 0;
  return {first, std::min(whole(start > 0 ? size : start + size), limit - first) / 2 * 2};
}

Area source_of(const Crop& crop) {
  const auto [left, width] = even_span(crop.bounds.left, crop.bounds.width, crop.frame.width);
  const auto [top, height] = even_span(crop.bounds.top, crop.bounds.height, crop.frame.height);
  if (crop.object) return {left, top, width, height};
  return {0, 0, std::max(width, 1), std::max(height, 1)};
}

Area target_of(const Area& source, const Config& config, const Canvas& canvas) {
  Area target = {0, 0, canvas.width, canvas.height};
  if (!config.maintain_aspect_ratio) return target;
  if (canvas.width * source.height <= canvas.height * source.width) {
    target.height = std::max(canvas.width * source.height / source.width, 1);
  } else {
    target.width = std::max(canvas.height * source.width / source.height, 1);
  }
  if (config.symmetric_padding) {
    target.left = (canvas.width - target.width) / 2;
    target.top = (canvas.height - target.height) / 2;
  }
  return target;
}

bool operates_on(const Config& config, const Object& object) {
  const std::vector<int>& classes = config.operate_on_classes;
  return (config.operate_on_id < 0 || config.operate_on_id == object.stage_id) &&
         (classes.empty() || std::ranges::count(classes, object.class_id) > 0) &&
         admits(config.input_objects, object.box);
}

}  // namespace

CropPixels Crop::pixels(const std::array<Plane, 3>& planes) const {
  CropPixels pixels = {.matrix = matrix_of(frame),
                       .width = source.width,
                       .height = source.height,
                       .target = target,
                       .is_yuv = is_yuv(frame.format)};
  std::ranges::transform(lanes_of(frame.format), pixels.components, [&](const Lane& lane) {
    const auto& [data, stride] = planes.at(lane.plane);
    const int subsampling = subsampling_of(lane.plane);
    const int64_t corner =
        source.top / subsampling * stride + source.left / subsampling * lane.step + lane.offset;
    return Component{static_cast<const unsigned char*>(data) + corner, static_cast<int>(stride), lane.step};
  });
  return pixels;
}

std::optional<Box> Crop::box_in_frame(const Candidate& candidate) const {
  const auto ratio = [](int from, int to) { return static_cast<float>(from) / static_cast<float>(to); };
  // The network sees an object that overhangs the frame only from the frame's edge on.
  const float corner_x = std::max(bounds.left, 0.0F);
  const float corner_y = std::max(bounds.top, 0.0F);
  const auto x = [&](float value) {
    return (value - static_cast<float>(target.left)) * ratio(source.width, target.width) + corner_x;
  };
  const auto y = [&](float value) {
    return (value - static_cast<float>(target.top)) * ratio(source.height, target.height) + corner_y;
  };
  const float left = std::max(x(candidate.left), 0.0F);
  const float top = std::max(y(candidate.top), 0.0F);
  const float right = std::min(x(candidate.right), static_cast<float>(frame.width));
  const float bottom = std::min(y(candidate.bottom), static_cast<float>(frame.height));
  if (right < left || bottom < top) return std::nullopt;
  return Box{left, top, right - left, bottom - top};
}

std::vector<Crop> crops_of(const Config& config, const Canvas& canvas, std::span<const Frame> frames,
                           std::span<Findings> findings) {
  if (frames.size() != findings.size())
    throw argument_error("there are {} frames but {} findings to add to", frames.size(), findings.size());
  std::vector<Crop> crops;
  for (size_t k = 0; k < frames.size(); ++k) {
    Crop crop = {.frame = checked_frame(frames[k], k), .findings = &findings[k]};
    const auto add = [&](std::optional<size_t> object, const Box& bounds) {
      crop.object = object;
      crop.bounds = bounds;
      crop.source = source_of(crop);
      if (crop.source.width <= 0 || crop.source.height <= 0) return;
      crop.target = target_of(crop.source, config, canvas);
      crops.push_back(crop);
      crop.starts_frame = false;
    };
    if (!config.on_objects) {
      add(std::nullopt, {0, 0, static_cast<float>(crop.frame.width), static_cast<float>(crop.frame.height)});
      continue;
    }
    const std::vector<Object>& objects = findings[k].objects;
    for (size_t object = 0; object < objects.size(); ++object) {
      if (operates_on(config, objects[object])) add(object, objects[object].box);
    }
  }
  return crops;
}

bool admits(const SizeLimits& limits, const Box& box) {
  const auto is_within = [](float size, int least, int most) {
    return size >= static_cast<float>(least) && (most == 0 || size <= static_cast<float>(most));
  };
  return is_within(box.width, limits.min_width, limits.max_width) &&
         is_within(box.height, limits.min_height, limits.max_height);
}

}  // namespace camshaft::video
