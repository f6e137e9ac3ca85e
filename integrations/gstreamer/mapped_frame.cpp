#include "mapped_frame.h"

#include "camshaft/error.h"

namespace camshaft::gstreamer {
namespace {

video::PixelFormat pixel_format_of(GstVideoFormat format) {
  switch (format) {
    case GST_VIDEO_FORMAT_NV12: return video::PixelFormat::nv12;
    case GST_VIDEO_FORMAT_I420:
    case GST_VIDEO_FORMAT_YV12: return video::PixelFormat::i420;
    case GST_VIDEO_FORMAT_RGB: return video::PixelFormat::rgb;
    case GST_VIDEO_FORMAT_BGR: return video::PixelFormat::bgr;
    case GST_VIDEO_FORMAT_RGBA:
    case GST_VIDEO_FORMAT_RGBx: return video::PixelFormat::rgba;
    case GST_VIDEO_FORMAT_BGRA:
    case GST_VIDEO_FORMAT_BGRx: return video::PixelFormat::bgra;
    case GST_VIDEO_FORMAT_GRAY8: return video::PixelFormat::gray;
    default: throw Error(Error::Kind::internal, "a frame's format is not among those that were negotiated");
  }
}

video::ColorMatrix color_matrix_of(GstVideoColorMatrix matrix) {
  switch (matrix) {
    case GST_VIDEO_COLOR_MATRIX_BT709:
    case GST_VIDEO_COLOR_MATRIX_SMPTE240M: return video::ColorMatrix::bt709;
    case GST_VIDEO_COLOR_MATRIX_BT2020: return video::ColorMatrix::bt2020;
    default: return video::ColorMatrix::bt601;
  }
}

}  // namespace

MappedFrame::MappedFrame(GstBuffer* buffer, const GstVideoInfo& info, bool is_writable) {
  // A second reference would make the buffer read-only.
  const int flags = (is_writable ? GST_MAP_READWRITE : GST_MAP_READ) | int{GST_VIDEO_FRAME_MAP_FLAG_NO_REF};
  if (gst_video_frame_map(&mapping_, &info, buffer, static_cast<GstMapFlags>(flags)) == FALSE)
    throw Error(Error::Kind::argument, "a buffer cannot be mapped, or is smaller than its caps say");
}

video::Frame MappedFrame::frame() const {
  const GstVideoInfo& info = mapping_.info;
  video::Frame frame{.format = pixel_format_of(info.finfo->format),
                     .width = info.width,
                     .height = info.height,
                     .matrix = color_matrix_of(info.colorimetry.matrix),
                     .is_full_range = info.colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255};
  for (size_t k = 0; k < info.finfo->n_planes; ++k) {
    const size_t plane = info.finfo->plane[k];  // YV12 stores V before U.
    frame.planes.at(k) = {mapping_.data[plane], info.stride[plane]};
  }
  return frame;
}

std::optional<double> seconds_of(const GstBuffer* buffer, const GstSegment& segment) {
  if (segment.format != GST_FORMAT_TIME) return std::nullopt;
  const GstClockTime time = gst_segment_to_stream_time(&segment, GST_FORMAT_TIME, buffer->pts);
  if (time == GST_CLOCK_TIME_NONE) return std::nullopt;
  return in_seconds(time);
}

}  // namespace camshaft::gstreamer
