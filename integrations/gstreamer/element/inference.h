#pragma once

#include <gst/video/video.h>

#include <fstream>
#include <string>

#include "camshaft/video.h"
#include "element/settings.h"

namespace camshaft::gstreamer {

/// What an element does between starting and stopping.
class Inference {
 public:
  /// Loads or builds the engine, and reports on stderr under `name`: an application reads its bus only once
  /// the start is over.
  Inference(std::string name, const Settings& settings);

  /// The buffer must be writable, though its memory need not be.
  void process(GstBuffer* buffer, const GstVideoInfo& info, const GstSegment& segment, bool draws);

 private:
  void open_results();
  void require_written();

  std::string name_;
  video::Stage stage_;
  std::string results_path_;
  std::ofstream results_;
  int64_t frames_ = 0;
};

}  // namespace camshaft::gstreamer
