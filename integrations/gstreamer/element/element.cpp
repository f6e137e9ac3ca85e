// The element camshaftinfer, as GObject sees it.
#include <gst/base/gstbasetransform.h>

#include <mutex>
#include <optional>

#include "element/inference.h"
#include "element/metadata.h"
#include "handles.h"
#include "mapped_frame.h"

namespace camshaft::gstreamer {
namespace {

struct ElementState {
  std::mutex settings_lock;
  Settings settings;
  GstVideoInfo info{};
  std::optional<Inference> inference;

  Settings current_settings() {
    const std::scoped_lock lock(settings_lock);
    return settings;
  }
};

struct Element {
  GstBaseTransform base;
  ElementState* state;
};

GObjectClass* base_class = nullptr;

ElementState& state_of(void* element) { return *static_cast<Element*>(element)->state; }

/// No exception may pass through GStreamer's C, so each becomes an error on the bus.
template <class Work>
bool succeeds(GstBaseTransform* element, GQuark domain, int code, const Work& work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    const Owned<GError> report(g_error_new_literal(domain, code, error.what()));
    gst_element_post_message(&element->element,
                             gst_message_new_error(GST_OBJECT_CAST(element), report.get(), nullptr));
    return false;
  }
}

gboolean start(GstBaseTransform* element) {
  ElementState& state = state_of(element);
  const Owned<gchar> name(gst_object_get_name(GST_OBJECT_CAST(element)));
  const auto open = [&] { state.inference.emplace(name.get(), state.current_settings()); };
  return succeeds(element, GST_LIBRARY_ERROR, GST_LIBRARY_ERROR_SETTINGS, open) ? TRUE : FALSE;
}

gboolean stop(GstBaseTransform* element) {
  state_of(element).inference.reset();
  return TRUE;
}

gboolean set_caps(GstBaseTransform* element, GstCaps* incoming, GstCaps* /*outgoing*/) {
  return gst_video_info_from_caps(&state_of(element).info, incoming);
}

GstFlowReturn transform_in_place(GstBaseTransform* element, GstBuffer* buffer) {
  ElementState& state = state_of(element);
  const auto process = [&] {
    state.inference->process(buffer, state.info, element->segment, state.current_settings().draws);
  };
  return succeeds(element, GST_STREAM_ERROR, GST_STREAM_ERROR_FAILED, process) ? GST_FLOW_OK : GST_FLOW_ERROR;
}

void set_property(GObject* element, guint property, const GValue* value, GParamSpec* spec) {
  ElementState& state = state_of(element);
  {
    const std::scoped_lock lock(state.settings_lock);
    state.settings.set(property, value);
  }
  if ((spec->flags & GST_PARAM_MUTABLE_PLAYING) == 0 && GST_STATE(element) > GST_STATE_READY)
    g_message("camshaftinfer: the new %s takes effect when the element next starts", spec->name);
}

void get_property(GObject* element, guint property, GValue* value, GParamSpec* /*spec*/) {
  state_of(element).current_settings().get(property, value);
}

void initialize(GTypeInstance* element, gpointer /*type*/) {
  reinterpret_cast<Element*>(element)->state = new ElementState;
}

void finalize(GObject* element) {
  delete &state_of(element);
  base_class->finalize(element);
}

void initialize_class(gpointer type, gpointer /*data*/) {
  base_class = static_cast<GObjectClass*>(g_type_class_peek_parent(type));

  auto* const object = static_cast<GObjectClass*>(type);
  object->set_property = set_property;
  object->get_property = get_property;
  object->finalize = finalize;
  Settings::install_properties(object);

  auto* const element = static_cast<GstElementClass*>(type);
  gst_element_class_set_static_metadata(element, "Camshaft inference", "Filter/Analyzer/Video",
                                        "Detects and classifies objects, as an nvinfer config describes",
                                        "The Camshaft project");
  GstCaps* const caps = gst_caps_from_string(frame_caps);
  gst_element_class_add_pad_template(element,
                                     gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
  gst_caps_unref(caps);

  auto* const transform = static_cast<GstBaseTransformClass*>(type);
  transform->start = start;
  transform->stop = stop;
  transform->set_caps = set_caps;
  transform->transform_ip = transform_in_place;
}

gboolean register_element(GstPlugin* plugin) {
  register_frame_meta();
  const GType type = g_type_register_static_simple(GST_TYPE_BASE_TRANSFORM, "GstCamshaftInfer",
                                                   sizeof(GstBaseTransformClass), initialize_class,
                                                   sizeof(Element), initialize, GTypeFlags{});
  return gst_element_register(plugin, "camshaftinfer", GST_RANK_NONE, type);
}

}  // namespace
}  // namespace camshaft::gstreamer

#define PACKAGE "camshaft"  // The macro below reads it.
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, camshaft, "Neural networks on video, by Camshaft",
                  camshaft::gstreamer::register_element, CAMSHAFT_VERSION, "Apache 2.0", "Camshaft",
                  "Camshaft")
