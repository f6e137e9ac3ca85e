// The module through which `camshaft detect` reads and writes videos.
#include <fmt/format.h>
#include <gst/app/gstappsink.h>

#include "camshaft/error.h"
#include "detect/source.h"
#include "files/video_writer.h"
#include "mapped_frame.h"

namespace camshaft::gstreamer {
namespace {

GstClockTime duration_of(const GstBuffer& buffer) {
  constexpr GstClockTime usual = GST_SECOND / 25;
  return buffer.duration == GST_CLOCK_TIME_NONE || buffer.duration == 0 ? usual : buffer.duration;
}

/// Phones store a video as the sensor saw it, with a tag that `videoflip` obeys.
std::string decoding_pipeline() {
  return fmt::format(
      "filesrc name=file ! decodebin ! videoconvert ! "
      "videoflip video-direction=auto ! appsink name=app sync=false max-buffers=8 caps=\"{}\"",
      frame_caps);
}

GstVideoInfo info_of(GstSample* sample) {
  GstVideoInfo info;
  if (gst_video_info_from_caps(&info, gst_sample_get_caps(sample)) == FALSE)
    throw Error(Error::Kind::file, "the decoder gave a frame with no size or format");
  return info;
}

/// A decoder may predict later frames from this one, so what is to be drawn on is a copy.
struct HeldFrame {
  HeldFrame(Owned<GstSample> decoded, bool is_writable)
      : sample(std::move(decoded)),
        info(info_of(sample.get())),
        buffer(is_writable ? gst_buffer_copy_deep(gst_sample_get_buffer(sample.get()))
                           : gst_buffer_ref(gst_sample_get_buffer(sample.get()))),
        mapped(std::in_place, buffer.get(), info, is_writable) {}

  Owned<GstSample> sample;
  GstVideoInfo info;
  Owned<GstBuffer> buffer;
  std::optional<MappedFrame> mapped;
};

class VideoSource final : public cli::Source {
 public:
  explicit VideoSource(const cli::SourceRequest& request)
      : request_(request),
        decoder_(decoding_pipeline(), request.file, "read it as a JPEG, a PNG or a video", request.warn) {}

  std::optional<cli::DecodedFrame> read() override {
    Owned<GstSample> sample = next_sample();
    if (!sample) {
      warn_if_cut_short();
      return std::nullopt;
    }
    const auto held = std::make_shared<HeldFrame>(std::move(sample), !request_.copy.empty());
    const std::optional<double> seconds =
        seconds_of(held->buffer.get(), *gst_sample_get_segment(held->sample.get()));
    if (seconds) seconds_read_ = *seconds + in_seconds(duration_of(*held->buffer));
    return cli::DecodedFrame{held->mapped->frame(), seconds, held};
  }

  void append_to_copy(const cli::DecodedFrame& decoded) override {
    HeldFrame& held = *static_cast<HeldFrame*>(decoded.owner.get());
    held.mapped.reset();
    // The muxers need times that rise, which a damaged or a raw stream may lack.
    GstBuffer& buffer = *held.buffer;
    const auto time = static_cast<GstClockTime>(decoded.seconds.value_or(0) * GST_SECOND);
    buffer.duration = duration_of(buffer);
    buffer.pts = !last_time_ || time > *last_time_ ? time : *last_time_ + buffer.duration;
    buffer.dts = GST_CLOCK_TIME_NONE;
    last_time_ = buffer.pts;

    if (!writer_) writer_.emplace(request_.copy, held.info, request_.warn);
    writer_->write(std::move(held.buffer), gst_sample_get_caps(held.sample.get()));
  }

  void finish_copy() override { writer_->finish(); }

 private:
  /// The frames that came before an error are still given.
  Owned<GstSample> next_sample() {
    GstAppSink* const queue = GST_APP_SINK_CAST(decoder_.app());
    for (;;) {
      Owned<GstSample> sample(gst_app_sink_try_pull_sample(queue, 50 * GST_MSECOND));
      if (sample) return sample;
      // The sink also says that it has ended before it has started, so only the bus is believed.
      if (decoder_.poll(GST_MSECOND)) return Owned<GstSample>(gst_app_sink_try_pull_sample(queue, 0));
    }
  }

  /// A demuxer takes a truncated file for a short one. Sound may outlast the pictures, so this is no error.
  void warn_if_cut_short() const {
    gint64 duration = -1;
    gst_element_query_duration(decoder_.app(), GST_FORMAT_TIME, &duration);
    if (!seconds_read_ || duration < 0 || in_seconds(duration) < *seconds_read_ + 1) return;
    request_.warn(fmt::format("the frames end after {:.1f} s of its {:.1f} s, so the file may be cut short",
                              *seconds_read_, in_seconds(duration)));
  }

  cli::SourceRequest request_;
  Pipeline decoder_;
  std::optional<double> seconds_read_;
  std::optional<VideoWriter> writer_;
  std::optional<GstClockTime> last_time_;
};

std::unique_ptr<cli::Source> open_video(const cli::SourceRequest& request) {
  return std::make_unique<VideoSource>(request);
}

}  // namespace
}  // namespace camshaft::gstreamer

extern "C" [[gnu::visibility("default")]] const camshaft::cli::VideoModule* camshaft_video_module_1() {
  using namespace camshaft;
  static const cli::VideoModule module{gstreamer::open_video, gstreamer::VideoWriter::extension};
  gst_init(nullptr, nullptr);
  return &module;
}
