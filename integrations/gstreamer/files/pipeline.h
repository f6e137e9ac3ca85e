#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "handles.h"

namespace camshaft::gstreamer {

/// The Debian packages that read and write the usual videos.
constexpr const char* install_advice =
    "install GStreamer's plugins: apt-get install gstreamer1.0-plugins-good gstreamer1.0-plugins-bad "
    "gstreamer1.0-plugins-ugly gstreamer1.0-libav";

/// A running pipeline that the caller watches from its own thread.
class Pipeline {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// `description` has an element named "file", which is given `location`, and one named "app". Errors begin
  /// with "cannot " and `task`.
  Pipeline(const std::string& description, const std::string& location, std::string task, Warn warn);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  [[nodiscard]] GstElement* app() const { return app_.get(); }

  /// Handles what has been posted, waiting up to `patience` for the first message. Throws for an error.
  /// Returns whether the stream has ended.
  bool poll(GstClockTime patience = 0);

 private:
  void handle(GstMessage* message);
  [[noreturn]] void fail(std::string_view reason) const;

  std::string task_;
  Warn warn_;
  Owned<GstElement> pipeline_;
  Owned<GstElement> app_;
  Owned<GstBus> bus_;
  std::vector<std::string> missing_plugins_;
  bool has_ended_ = false;
};

}  // namespace camshaft::gstreamer
