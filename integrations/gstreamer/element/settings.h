// The element's properties.
#pragma once

#include <gst/gst.h>

#include <string>

#include "camshaft/video.h"

namespace camshaft::gstreamer {

struct Settings {
  std::string config_path;
  video::Overrides overrides;
  std::string device = "auto";
  std::string results_path;
  bool draws = false;
  bool is_silent = false;

  static void install_properties(GObjectClass* type);
  void set(guint property, const GValue* value);
  /// One that stands for a key and has not been set gives what the config file says, as nvinfer's do.
  void get(guint property, GValue* value) const;
};

}  // namespace camshaft::gstreamer
