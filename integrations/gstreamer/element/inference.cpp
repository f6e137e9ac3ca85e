#include "element/inference.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

#include "camshaft/annotation.h"
#include "camshaft/error.h"
#include "console.h"
#include "element/metadata.h"
#include "mapped_frame.h"

namespace camshaft::gstreamer {
namespace {

video::Stage open_stage(const std::string& name, const Settings& settings) {
  if (settings.config_path.empty())
    throw Error(Error::Kind::argument, "no config file is set").hint("add config-file-path=FILE");
  cli::Console console(settings.is_silent ? cli::Verbosity::quiet : cli::Verbosity::normal);
  Options options = console.attached({.device = settings.device});
  options.on_log = [&](Severity severity, std::string_view line) {
    console.log(severity, fmt::format("{}: {}", name, line));
  };
  return video::Stage(video::read_config(settings.config_path, settings.overrides, options.on_log), options);
}

}  // namespace

Inference::Inference(std::string name, const Settings& settings)
    : name_(std::move(name)), stage_(open_stage(name_, settings)), results_path_(settings.results_path) {
  if (!results_path_.empty()) open_results();
}

void Inference::open_results() {
  const video::Config& config = stage_.config();
  for (const auto& input : {config.path, config.onnx_file, config.engine_file, config.calibration_file}) {
    std::error_code unknown;
    if (equivalent(input, results_path_, unknown))
      throw Error(Error::Kind::argument, "results-file would overwrite this input").within(results_path_);
  }
  results_.open(results_path_);
  require_written();
}

void Inference::require_written() {
  if (results_.flush()) return;
  throw Error(Error::Kind::file, "cannot write the results: " + std::generic_category().message(errno))
      .within(results_path_);
}

void Inference::process(GstBuffer* buffer, const GstVideoInfo& info, const GstSegment& segment, bool draws) {
  BufferFindings attached(buffer);
  video::Findings& findings = attached.findings();
  const MappedFrame mapped(buffer, info, draws);
  const video::Frame frame = mapped.frame();
  const bool was_inferred = stage_.process({&frame, 1}, {&findings, 1});
  attached.attach_additions(!was_inferred);
  if (draws) video::draw(frame, findings);

  const int64_t index = frames_++;
  if (!results_.is_open()) return;
  results_ << video::json_line(
      {name_, index, seconds_of(buffer, segment), frame.width, frame.height, attached.is_skipped()},
      findings);
  require_written();
}

}  // namespace camshaft::gstreamer
