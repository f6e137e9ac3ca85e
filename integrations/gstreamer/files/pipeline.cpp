#include "files/pipeline.h"

#include <fmt/format.h>

#include <utility>

#include "camshaft/error.h"

namespace camshaft::gstreamer {

Pipeline::Pipeline(const std::string& description, const std::string& location, std::string task, Warn warn)
    : task_(std::move(task)), warn_(std::move(warn)) {
  GError* raised = nullptr;
  pipeline_.reset(gst_parse_launch_full(description.c_str(), nullptr, GST_PARSE_FLAG_FATAL_ERRORS, &raised));
  if (const Owned<GError> error{raised})
    throw Error(Error::Kind::file, fmt::format("cannot {}: {}", task_, error->message)).hint(install_advice);

  app_.reset(gst_bin_get_by_name(GST_BIN_CAST(pipeline_.get()), "app"));
  bus_.reset(gst_element_get_bus(pipeline_.get()));
  const Owned<GstElement> file(gst_bin_get_by_name(GST_BIN_CAST(pipeline_.get()), "file"));
  g_object_set(file.get(), "location", location.c_str(), nullptr);
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);  // A failure is posted on the bus.
}

Pipeline::~Pipeline() { gst_element_set_state(pipeline_.get(), GST_STATE_NULL); }

bool Pipeline::poll(GstClockTime patience) {
  while (const Owned<GstMessage> message{gst_bus_timed_pop(bus_.get(), std::exchange(patience, 0))})
    handle(message.get());
  return has_ended_;
}

void Pipeline::handle(GstMessage* message) {
  if (message->type == GST_MESSAGE_EOS) has_ended_ = true;
  if (gst_message_has_name(message, "missing-plugin") == TRUE) {
    const char* const name = gst_structure_get_string(gst_message_get_structure(message), "name");
    missing_plugins_.emplace_back(name != nullptr ? name : "plugin");
  }
  if (message->type != GST_MESSAGE_ERROR && message->type != GST_MESSAGE_WARNING) return;

  GError* raised = nullptr;
  const bool is_error = message->type == GST_MESSAGE_ERROR;
  (is_error ? gst_message_parse_error : gst_message_parse_warning)(message, &raised, nullptr);
  const Owned<GError> report(raised);
  if (is_error) fail(report->message);
  if (g_error_matches(raised, GST_PARSE_ERROR, GST_PARSE_ERROR_DELAYED_LINK) == TRUE)
    fail("it has no video that GStreamer can decode");
  // Sound and subtitles need no decoder. If the video lacks one, one of those failures follows.
  if (g_error_matches(raised, GST_STREAM_ERROR, GST_STREAM_ERROR_CODEC_NOT_FOUND) == FALSE)
    warn_(report->message);
}

void Pipeline::fail(std::string_view reason) const {
  Error error(Error::Kind::file, fmt::format("cannot {}: {}", task_, reason));
  for (const std::string& name : missing_plugins_) error.detail("missing: " + name);
  if (!missing_plugins_.empty()) error.hint(install_advice);
  throw Error(error);
}

}  // namespace camshaft::gstreamer
