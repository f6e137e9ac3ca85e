#pragma once

#include <gst/video/video.h>

#include <filesystem>

#include "files/pipeline.h"

namespace camshaft::gstreamer {

/// Encodes frames in the most widely played format for which GStreamer has the plugins.
class VideoWriter {
 public:
  /// For example ".mp4".
  static std::string extension();

  /// Later frames of other sizes are scaled to that of `first`.
  VideoWriter(const std::filesystem::path& path, const GstVideoInfo& first, const Pipeline::Warn& warn);

  void write(Owned<GstBuffer> buffer, GstCaps* caps);
  void finish();

 private:
  Pipeline pipeline_;
};

}  // namespace camshaft::gstreamer
