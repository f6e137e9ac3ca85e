#pragma once

#include <gst/video/video.h>

#include <optional>

#include "camshaft/video.h"

namespace camshaft::gstreamer {

/// The raw video that the library takes as it is.
constexpr const char* frame_caps =
    GST_VIDEO_CAPS_MAKE("{ NV12, I420, YV12, RGB, BGR, RGBA, RGBx, BGRA, BGRx, GRAY8 }");

/// A buffer's pixels as the library sees them. The buffer must outlive this.
class MappedFrame {
 public:
  MappedFrame(GstBuffer* buffer, const GstVideoInfo& info, bool is_writable);
  MappedFrame(const MappedFrame&) = delete;
  MappedFrame& operator=(const MappedFrame&) = delete;
  ~MappedFrame() { gst_video_frame_unmap(&mapping_); }

  [[nodiscard]] video::Frame frame() const;

 private:
  GstVideoFrame mapping_{};
};

inline double in_seconds(GstClockTime time) { return static_cast<double>(time) / GST_SECOND; }

/// Where in its video a buffer lies, if it has a time.
std::optional<double> seconds_of(const GstBuffer* buffer, const GstSegment& segment);

}  // namespace camshaft::gstreamer
