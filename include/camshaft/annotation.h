// Showing what the stages of camshaft/video.h found: on the frame, and as JSON.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "camshaft/video.h"

#pragma GCC visibility push(default)
namespace camshaft::video {

/// Draws each object's box, and above it the label, confidence and classifications. It writes to the frame's
/// planes, which must be in host memory.
void draw(const Frame& frame, const Findings& findings);

/// Which frame some findings are for.
struct FrameRecord {
  std::string_view source;
  int64_t index = 0;
  std::optional<double> seconds;
  int width = 0;
  int height = 0;
  bool is_skipped = false;  ///< Whether a stage passed over it, because of its `interval`.
};

/// One line of JSON, with its newline, in the form that docs/gstreamer.md gives.
std::string json_line(const FrameRecord& record, const Findings& findings);

}  // namespace camshaft::video
#pragma GCC visibility pop
