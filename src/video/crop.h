// Which part of a frame the network sees, and the way back from the network's pixels to the frame's.
#pragma once

#include "video/candidate.h"
#include "video/frame_layout.h"
#include "video/input.h"

namespace camshaft::video {

/// A frame or an object, on its way through the network.
struct Crop {
  Frame frame;               // With every stride filled in.
  bool starts_frame = true;  // Otherwise the crop before it is of the same frame.
  Findings* findings = nullptr;
  std::optional<size_t> object;  // Which of the findings' objects it shows, unless it is the whole frame.
  Box bounds;                    // That object's box, or the frame's.
  Area source = {};              // In the frame.
  Area target = {};              // In the network's input.

  /// For planes that lie where `planes` says, which may be a copy of the frame's.
  [[nodiscard]] CropPixels pixels(const std::array<Plane, 3>& planes) const;
  /// The part of a box that lies in the frame; none if it is all in the padding.
  [[nodiscard]] std::optional<Box> box_in_frame(const Candidate& candidate) const;
};

/// The frames, or those of their objects that the config asks for. Throws if a frame is not a sound one.
std::vector<Crop> crops_of(const Config& config, const Canvas& canvas, std::span<const Frame> frames,
                           std::span<Findings> findings);

bool admits(const SizeLimits& limits, const Box& box);

}  // namespace camshaft::video
