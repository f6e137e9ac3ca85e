// An application's view of camshaftinfer: probe_regions PIPELINE
//
// Each buffer that leaves an element named "before" gets two regions, as from another maker's detector. The
// regions of those that reach "after" are printed, and then two properties of "infer".
#include <gst/video/video.h>

static GstPadProbeReturn add_regions(GstPad* pad, GstPadProbeInfo* info, gpointer unused) {
  GstBuffer* buffer = info->data = gst_buffer_make_writable(info->data);
  gst_buffer_add_video_region_of_interest_meta(buffer, "face", 380, 180, 48, 48);
  gst_buffer_add_video_region_of_interest_meta(buffer, "outside", 9000, 0, 48, 48);
  return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn print_regions(GstPad* pad, GstPadProbeInfo* info, gpointer unused) {
  const GType api = GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE;
  gpointer cursor = NULL;
  GstVideoRegionOfInterestMeta* region;
  while ((region = (void*)gst_buffer_iterate_meta_filtered(info->data, &cursor, api))) {
    g_print("%s %d %d %u %u %u %u", g_quark_to_string(region->roi_type), region->id, region->parent_id,
            region->x, region->y, region->w, region->h);
    for (const GList* param = region->params; param; param = param->next) {
      gchar* text = gst_structure_to_string(param->data);
      g_print("|%s", text);
      g_free(text);
    }
    g_print("\n");
  }
  return GST_PAD_PROBE_OK;
}

static void watch(GstElement* pipeline, const char* name, GstPadProbeCallback probe) {
  GstElement* element = gst_bin_get_by_name(GST_BIN(pipeline), name);
  if (element)
    gst_pad_add_probe(gst_element_get_static_pad(element, "src"), GST_PAD_PROBE_TYPE_BUFFER, probe, NULL,
                      NULL);
}

int main(int count, char** words) {
  gst_init(&count, &words);
  GstElement* pipeline = gst_parse_launch(words[1], NULL);
  watch(pipeline, "before", add_regions);
  watch(pipeline, "after", print_regions);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  const GstMessage* end = gst_bus_timed_pop_filtered(gst_element_get_bus(pipeline), GST_CLOCK_TIME_NONE,
                                                     GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
  guint batch_size, unique_id;
  g_object_get(gst_bin_get_by_name(GST_BIN(pipeline), "infer"), "batch-size", &batch_size, "unique-id",
               &unique_id, NULL);
  g_print("batch-size=%u unique-id=%u\n", batch_size, unique_id);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  return end->type == GST_MESSAGE_ERROR;
}
