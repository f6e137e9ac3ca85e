// Owners of GStreamer's objects.
#pragma once

#include <gst/gst.h>

#include <memory>

namespace camshaft::gstreamer {

struct Release {
  void operator()(GstElement* element) const { gst_object_unref(element); }
  void operator()(GstBus* bus) const { gst_object_unref(bus); }
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstSample* sample) const { gst_sample_unref(sample); }
  void operator()(GError* error) const { g_error_free(error); }
  void operator()(gchar* text) const { g_free(text); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

}  // namespace camshaft::gstreamer
