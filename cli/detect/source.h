// Where `camshaft detect` gets frames. Videos come from a module, so that the program needs no GStreamer.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "camshaft/video.h"

namespace camshaft::cli {

struct DecodedFrame {
  video::Frame frame;  ///< Its pixels may be drawn on if the source makes a copy.
  std::optional<double> seconds;
  std::shared_ptr<void> owner;
};

struct SourceRequest {
  std::filesystem::path file;
  std::filesystem::path copy;  ///< Empty for none.
  std::function<void(const std::string&)> warn;
};

/// A picture or a video, which is decoded in the background, and the copy that is made of it.
class Source {
 public:
  virtual ~Source() = default;

  /// The next frame, upright; or nothing after the last.
  virtual std::optional<DecodedFrame> read() = 0;
  /// Takes one of the frames that `read` gave.
  virtual void append_to_copy(const DecodedFrame& decoded) = 0;
  virtual void finish_copy() = 0;
};

struct VideoModule {
  std::unique_ptr<Source> (*open)(const SourceRequest& request);
  /// For example ".mp4": it depends on the encoders that are installed.
  std::string (*copy_extension)();
};

/// A function of this name gives the module's `const VideoModule*`. Its number rises when this file changes.
constexpr const char* video_module_entry = "camshaft_video_module_1";

std::unique_ptr<Source> open_picture(const SourceRequest& request);

/// Loads the module on the first call, or throws.
const VideoModule& video_module();

}  // namespace camshaft::cli
