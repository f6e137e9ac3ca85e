#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <utility>

#include "camshaft/annotation.h"
#include "commands.h"
#include "detect/feed.h"
#include "text.h"

namespace camshaft::cli {
namespace {

/// A stage that could never be given an object would find nothing, and not say why.
void require_objects_for(const video::Config& config, std::span<const video::Config> earlier) {
  const auto supplies = [&](const video::Config& other) {
    return config.operate_on_id < 0 || config.operate_on_id == other.unique_id;
  };
  if (!config.on_objects || std::ranges::any_of(earlier, supplies)) return;
  const std::string name = printable(config.path.string());
  if (earlier.empty()) {
    throw bad_argument("process-mode=2 works on the objects of an earlier stage, but this is the first")
        .within(name)
        .hint("put a detector's --config before it, or set process-mode=1 for whole frames");
  }
  throw bad_argument("operate-on-gie-id is {}, but no earlier config has that gie-unique-id",
                     config.operate_on_id)
      .within(name)
      .hint(fmt::format("the one before it has {}", earlier.back().unique_id));
}

std::vector<video::Config> read_configs(const Arguments& arguments, const Options& options) {
  std::vector<video::Config> configs;
  for (const auto& path : arguments.configs) {
    video::Config config = video::read_config(path, {}, options.on_log);
    require_objects_for(config, configs);
    configs.push_back(std::move(config));
  }
  return configs;
}

struct FrameResult {
  video::Findings findings;
  bool is_skipped = false;
};

/// A stage whose `interval` counts the frames of each video. The library counts batches, and a batch here may
/// hold several frames of one video, or unrelated pictures.
class PacedStage {
 public:
  PacedStage(video::Config config, const Options& options)
      : period_(int64_t{std::exchange(config.interval, 0)} + 1), stage_(std::move(config), options) {
    if (stage_.config().on_objects) period_ = 1;
  }

  [[nodiscard]] const video::Stage& stage() const { return stage_; }

  void process(const std::vector<Feed::Item>& batch, std::vector<FrameResult>& results) {
    std::vector<size_t> due;
    std::vector<video::Frame> frames;
    std::vector<video::Findings> findings;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (batch[i].index % period_ != 0) {
        results[i].is_skipped = true;
        continue;
      }
      due.push_back(i);
      frames.push_back(batch[i].decoded.frame);
      findings.push_back(std::move(results[i].findings));
    }
    if (!due.empty()) stage_.process(frames, findings);
    for (size_t k = 0; k < due.size(); ++k) results[due[k]].findings = std::move(findings[k]);
  }

 private:
  int64_t period_;
  video::Stage stage_;
};

/// Counts frames, and shows their rate.
class FrameMeter {
 public:
  explicit FrameMeter(Console& console) : console_(console) {}

  void count(size_t frames) {
    frames_ += frames;
    if (since_shown_.seconds() < 0.5) return;
    since_shown_ = {};
    console_.show({summary()});
  }

  [[nodiscard]] std::string summary() const {
    const double seconds = since_start_.seconds();
    return fmt::format("{} in {:.2f} s: {:.1f} frames a second", counted(frames_, "frame"), seconds,
                       static_cast<double>(frames_) / seconds);
  }

 private:
  Console& console_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
  size_t frames_ = 0;
};

void print_lines(const std::vector<Feed::Item>& batch, const std::vector<FrameResult>& results) {
  std::string lines;
  for (size_t i = 0; const auto& [track, source, index, decoded] : batch) {
    const auto& [findings, is_skipped] = results[i++];
    lines += video::json_line(
        {source, index, decoded.seconds, decoded.frame.width, decoded.frame.height, is_skipped}, findings);
  }
  if (std::fwrite(lines.data(), 1, lines.size(), stdout) != lines.size() || std::fflush(stdout) != 0)
    throw bad_file("cannot write the results to stdout");
}

}  // namespace

ExitStatus detect_command(const Arguments& arguments, Console& console) {
  const Options options = console.attached(arguments.options);
  std::vector<video::Config> configs = read_configs(arguments, options);
  Feed feed(arguments.sources, arguments.output, console);

  // A closed stdout is then an error, which removes the unfinished copies.
  if (!arguments.output.empty()) std::signal(SIGPIPE, SIG_IGN);
  const InterruptGuard guard;
  std::vector<PacedStage> stages;
  for (video::Config& config : configs) stages.emplace_back(std::move(config), options);
  console.clear_bar();

  FrameMeter meter(console);
  while (!was_interrupted()) {
    const std::vector<Feed::Item> batch = feed.next_batch(stages.front().stage().config().batch_size);
    if (batch.empty()) break;
    std::vector<FrameResult> results(batch.size());
    for (PacedStage& stage : stages) stage.process(batch, results);
    if (isatty(STDOUT_FILENO) == 1) console.clear_bar();
    print_lines(batch, results);
    for (size_t i = 0; i < batch.size() && !arguments.output.empty(); ++i) {
      video::draw(batch[i].decoded.frame, results[i].findings);
      feed.append_to_copy(batch[i]);
    }
    meter.count(batch.size());
  }
  console.log(Severity::info,
              fmt::format("{}, on {}", meter.summary(), describe_target(stages.front().stage().engine())));
  if (feed.failures() > 0)
    throw bad_file("{} of {} failed", feed.failures(), counted(arguments.sources.size(), "source"));
  return was_interrupted() ? ExitStatus::failure : ExitStatus::success;
}

}  // namespace camshaft::cli
