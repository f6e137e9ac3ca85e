// Findings as the metadata of a buffer, which is how they pass from one element to the next.
#pragma once

#include <gst/video/video.h>

#include <vector>

#include "camshaft/video.h"

namespace camshaft::gstreamer {

void register_frame_meta();

class BufferFindings {
 public:
  /// Reads what earlier elements attached, and gives back the params that elements between have dropped, so
  /// the buffer must be writable. The regions of other makers' elements become objects of stage 0.
  explicit BufferFindings(GstBuffer* buffer);

  [[nodiscard]] video::Findings& findings() { return findings_; }
  /// Whether any element passed over this frame.
  [[nodiscard]] bool is_skipped() const;

  /// Attaches what has been added to `findings()`.
  void attach_additions(bool was_skipped);

 private:
  /// A meta, and how much of its object it holds.
  struct Region {
    GstVideoRegionOfInterestMeta* meta = nullptr;
    size_t classifications = 0;
    size_t raw = 0;
  };

  void add_region(const video::Object& object);

  GstBuffer* buffer_;
  video::Findings findings_;
  std::vector<Region> regions_;
  size_t attached_raw_ = 0;
};

}  // namespace camshaft::gstreamer
