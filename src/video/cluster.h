// Turns the many boxes that a detector proposes for each object into one.
#pragma once

#include "camshaft/video.h"
#include "video/candidate.h"

namespace camshaft::video {

/// Leaves the boxes that `cluster-mode` and each class's attributes keep: by class, and then the best first.
void cluster(std::vector<Candidate>& candidates, const Config& config);

}  // namespace camshaft::video
