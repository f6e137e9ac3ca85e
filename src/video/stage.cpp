#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/device.h"
#include "video/custom_parser.h"
#include "video/interpreter.h"
#include "video/network.h"

namespace camshaft::video {

/// Batches are numbered as they start, and take the runner's slots in turn.
struct Stage::State {
  State(Config given, const Options& options)
      : config(std::move(given)),
        custom_parser(needs_custom_parser(config) ? find_custom_parser(config) : nullptr),
        network(open_network(config, options)) {
    const Reporter reporter(options);
    const bool on_cpu = network.engine.device() == "cpu";
    const int threads = options.threads > 0 ? options.threads : available_cores();
    // Beside the CPU's engine, a team of another size would be rebuilt for each batch.
    interpreter.emplace(DecoderSetup{config, network.input.canvas, network.engine.outputs(),
                                     network.engine.inputs()[0].axes[0]},
                        custom_parser, on_cpu ? threads : std::min(threads, network.input.batch), reporter);
    runner = on_cpu ? make_host_runner(network, threads)
                    : make_device_runner(network, engine::cache_directory_of(options));
  }

  bool start(std::span<const Frame> frames, std::span<Findings> findings, Stream stream) {
    const std::vector<Crop> crops = crops_of(config, network.input.canvas, frames, findings);
    if (!config.on_objects && calls++ % (config.interval + int64_t{1}) != 0) return false;
    for (std::span rest(crops); !rest.empty();) {
      const std::span batch = rest.first(std::min<size_t>(rest.size(), network.input.batch));
      rest = rest.subspan(batch.size());
      if (running.size() == Runner::slot_count) retire_oldest();
      runner->start(started() % Runner::slot_count, batch, stream);
      running.emplace_back(batch.begin(), batch.end());
    }
    return true;
  }

  [[nodiscard]] size_t started() const { return retired + running.size(); }

  void retire_oldest() {
    const std::vector<Crop>& crops = running.front();
    interpreter->add_findings(crops, runner->wait(retired % Runner::slot_count),
                              network.input.run_shape(crops.size())[0]);
    running.pop_front();
    ++retired;
  }

  void retire_up_to(size_t end) {
    while (retired < end) retire_oldest();
  }

  /// After a failure the caller may free its frames and findings, so nothing may still refer to them.
  template <class Action>
  auto abandoning_on_failure(const Action& action) {
    try {
      return action();
    } catch (...) {
      running.clear();
      submissions.clear();
      runner->abandon();
      throw;
    }
  }

  Config config;
  void* custom_parser;
  Network network;
  std::optional<Interpreter> interpreter;
  std::unique_ptr<Runner> runner;

  int64_t calls = 0;
  size_t retired = 0;
  std::deque<std::vector<Crop>> running;
  std::deque<size_t> submissions;  // For each that is not finished, the number of the batch after its last.
};

Stage::Stage(Config config, const Options& options)
    : state_(std::make_unique<State>(std::move(config), options)) {}

Stage::Stage(Stage&& other) noexcept = default;
Stage& Stage::operator=(Stage&& other) noexcept = default;
Stage::~Stage() = default;

const Config& Stage::config() const { return state_->config; }
const Engine& Stage::engine() const { return state_->network.engine; }

bool Stage::process(std::span<const Frame> frames, std::span<Findings> findings, Stream stream) {
  return state_->abandoning_on_failure([&] {
    const bool has_run = state_->start(frames, findings, stream);
    state_->retire_up_to(state_->started());
    return has_run;
  });
}

bool Stage::submit(std::span<const Frame> frames, std::span<Findings> findings, Stream stream) {
  return state_->abandoning_on_failure([&] {
    const bool has_run = state_->start(frames, findings, stream);
    state_->submissions.push_back(state_->started());
    return has_run;
  });
}

void Stage::finish() {
  if (state_->submissions.empty())
    throw argument_error("there is nothing to finish")
        .hint("call finish once for each submit since the last failure");
  state_->abandoning_on_failure([&] { state_->retire_up_to(state_->submissions.front()); });
  state_->submissions.pop_front();
}

void Stage::clear(std::span<Findings> findings) const { state_->interpreter->clear(findings); }

}  // namespace camshaft::video
