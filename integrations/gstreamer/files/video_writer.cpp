#include "files/video_writer.h"

#include <fmt/format.h>
#include <gst/app/gstappsrc.h>

#include <algorithm>
#include <array>

#include "camshaft/error.h"

namespace camshaft::gstreamer {
namespace {

constexpr guint64 most_queued_bytes = 32 << 20;

struct FileFormat {
  const char* extension;
  const char* encoder;
  const char* settings;
  const char* muxer;
};

/// A fixed quality: x264 ruins a time-lapse when it has a bit rate to keep.
constexpr std::array<FileFormat, 2> file_formats = {{
    {".mp4", "x264enc", "speed-preset=veryfast pass=quant quantizer=21", "mp4mux"},
    {".webm", "vp8enc", "deadline=1 cpu-used=8 end-usage=cq cq-level=10 target-bitrate=50000000", "webmmux"},
}};

bool has_element(const char* name) {
  return gst_registry_check_feature_version(gst_registry_get(), name, 1, 0, 0) == TRUE;
}

const FileFormat& installed_format() {
  for (const FileFormat& format : file_formats) {
    if (has_element(format.encoder) && has_element(format.muxer)) return format;
  }
  throw Error(Error::Kind::file, "cannot write an annotated video: GStreamer has no H.264 or VP8 encoder")
      .hint(install_advice);
}

std::string encoding_pipeline(const GstVideoInfo& first) {
  const auto even = [](int size) { return std::max(16, size + size % 2); };  // As the encoders need.
  const FileFormat& format = installed_format();
  return fmt::format(
      "appsrc name=app format=time ! videoconvert ! videoscale ! video/x-raw,format=I420,width={},height={},"
      "pixel-aspect-ratio={}/{} ! {} {} ! {} ! filesink name=file",
      even(first.width), even(first.height), first.par_n, first.par_d, format.encoder, format.settings,
      format.muxer);
}

}  // namespace

std::string VideoWriter::extension() { return installed_format().extension; }

VideoWriter::VideoWriter(const std::filesystem::path& path, const GstVideoInfo& first,
                         const Pipeline::Warn& warn)
    : pipeline_(encoding_pipeline(first), path, "write the annotated video", warn) {}

void VideoWriter::write(Owned<GstBuffer> buffer, GstCaps* caps) {
  GstAppSrc* const queue = GST_APP_SRC_CAST(pipeline_.app());
  // An appsrc that blocked by itself would wait for ever after an error.
  pipeline_.poll();
  while (gst_app_src_get_current_level_bytes(queue) > most_queued_bytes) pipeline_.poll(GST_MSECOND);
  const Owned<GstSample> sample(gst_sample_new(buffer.get(), caps, nullptr, nullptr));
  gst_app_src_push_sample(queue, sample.get());
}

void VideoWriter::finish() {
  gst_app_src_end_of_stream(GST_APP_SRC_CAST(pipeline_.app()));
  while (!pipeline_.poll(GST_SECOND)) {
  }
}

}  // namespace camshaft::gstreamer
