// Label files, and which of their words names each class.
#pragma once

#include "base/reporter.h"
#include "camshaft/video.h"

namespace camshaft::video {

using Labels = decltype(Config::labels);

/// The fields of each line that is neither blank nor a comment.
Labels read_labels(const std::filesystem::path& path);

/// The config's labels by attribute and class; a detector has one attribute. Warns if they are not as many as
/// the classes, since a stray or missing line shifts every label after it.
Labels labels_for(const Config& config, std::span<const Port> outputs, const Reporter& reporter);

}  // namespace camshaft::video
