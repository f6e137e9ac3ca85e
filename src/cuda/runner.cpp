#include "cuda/runner.h"

#include <algorithm>
#include <limits>

#include "base/clock.h"
#include "base/error.h"
#include "cuda/late_checks.h"
#include "cuda/recent_replays.h"
#include "plan/stages.h"

namespace camshaft::cuda {
namespace {

using plan::Binding;
using plan::Run;

api::Pointer address_of(const Binding& binding) { return reinterpret_cast<api::Pointer>(binding.data); }

bool is_capturing(api::Stream stream) {
  int status = 0;
  driver().is_capturing(stream, &status);
  return status != 0;
}

/// The calls of one inference, bound to memory. Its context must be current.
class Session final : plan::Stager::Device {
 public:
  Session(const DevicePlan& plan, const Resident& resident)
      : data_(plan.data()),
        resident_(resident),
        overlap_(can_overlap_launches(plan.sm())),
        stager_(data_.outline, *this),
        late_checks_(data_.outline.signature, stager_),
        blocks_(stager_.block_count()),
        calls_(data_.steps.size()),
        replays_(stager_.stage_count()),
        readings_(stager_.sizes().size()) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { driver().wait_for_event.unchecked(done_.get()); }

  [[nodiscard]] api::Stream own_stream() const { return stream_.get(); }

  void enqueue(const Run& run, api::Stream stream) {
    const bool keeps_checks = std::exchange(checks_are_due_, false) && run.continues;
    if (!run.continues) late_checks_.forget();
    timed_.reset();
    if (is_capturing(stream)) {
      capture(run, stream);
      return;
    }
    // There is one arena. Even an unchanged handle may be another stream: each thread has its own default.
    driver().order_after_event(stream, done_.get(), 0);
    if (keeps_checks) late_checks_.set_aside(stream);
    stager_.enter(0, run);
    copy_inputs(stream);
    replay_stages(run, stream);
    copy_outputs(stream);
    driver().record_event(done_.get(), stream);
    checks_are_due_ = stager_.end_of_work() < stager_.stage_count();
  }

  void synchronize() {
    driver().wait_for_event(done_.get());
    late_checks_.settle(own_stream());
    if (std::exchange(checks_are_due_, false)) wait_and_enter(stager_.end_of_work(), {}, own_stream());
  }

  double time(const Run& run, int repeats) {
    if (timed_ != run) enqueue(run, own_stream());
    synchronize();
    timed_ = run;
    if (stager_.end_of_work() == 1) return Stopwatch(own_stream()).time(replay(0), repeats);
    // The host's part between the stages counts too.
    const double total = milliseconds_of([&] {
      for (int i = 0; i < repeats; ++i) {
        stager_.enter(0, run);
        replay_stages(run, own_stream());
        driver().wait_for_stream(own_stream());
      }
    });
    return total / repeats;
  }

  std::vector<double> profile(const Run& run) {
    enqueue(run, own_stream());
    synchronize();
    const Stopwatch stopwatch(own_stream());
    std::vector<double> times;
    times.reserve(calls_.size());
    stager_.enter(0, run);
    for (int stage = 0; stage < stager_.end_of_work(); ++stage) {
      if (stage > 0) wait_and_enter(stage, run, own_stream());
      // No step changes its own inputs, so repeating each in turn leaves the next one real data.
      for (const Call& call : calls_of(stage))
        times.push_back(
            call.passes == 0 ? 0 : stopwatch.time(call, overlap_, std::numeric_limits<double>::infinity()));
    }
    return times;
  }

  void step_through(const Run& run, const plan::StepWatcher& watch) {
    synchronize();
    timed_.reset();
    stager_.enter(0, run);
    copy_inputs(own_stream());
    for (int stage = 0; stage < stager_.end_of_work(); ++stage) {
      if (stage > 0) wait_and_enter(stage, run, own_stream());
      for (size_t number = stager_.first_step(stage); number < stager_.end_step(stage); ++number) {
        calls_[number].enqueue(own_stream(), overlap_);
        driver().wait_for_stream(own_stream());
        watch(number, stager_);
      }
    }
    copy_outputs(own_stream());
    driver().wait_for_stream(own_stream());
  }

 private:
  struct Replays {
    RecentReplays chained;
    RecentReplays branched;
  };

  /// Adds the kernels themselves to the caller's graph, which may be launched long after later runs.
  void capture(const Run& run, api::Stream stream) {
    if (stager_.end_of_work() > 1) {
      const auto& symbols = data_.outline.signature.symbols;
      throw argument_error(
          "this model cannot be enqueued into a stream capture: a run waits for the GPU to learn "
          "sizes that depend on the data, such as {}",
          std::ranges::find(symbols, 1, &Symbol::stage)->name)
          .hint("enqueue it outside the capture; it replays CUDA graphs of its own");
    }
    pin_memory();  // Freeing would wait for the device, which a capture cannot do.
    stager_.enter(0, run);
    pin_memory();
    copy_inputs(stream);
    for (const Call& call : calls_) call.enqueue(stream, overlap_);
    copy_outputs(stream);
  }

  void pin_memory() {
    for (DeviceMemory& memory : blocks_) memory.pin();
  }

  [[nodiscard]] std::span<const Call> calls_of(int stage) const {
    return std::span(calls_).first(stager_.end_step(stage)).subspan(stager_.first_step(stage));
  }

  const Replay& replay(int stage) {
    const std::span waits = stager_.waits_in(stage);
    RecentReplays& recent = waits.empty() ? replays_[stage].chained : replays_[stage].branched;
    return recent.find_or(calls_of(stage),
                          [&] { return Replay(calls_of(stage), own_stream(), overlap_, waits); });
  }

  /// The first stage must have been entered.
  void replay_stages(const Run& run, api::Stream stream) {
    for (int stage = 0; stage < stager_.end_of_work(); ++stage) {
      if (stage > 0) wait_and_enter(stage, run, stream);
      replay(stage).enqueue(stream);
    }
  }

  void wait_and_enter(int stage, const Run& run, api::Stream stream) {
    const auto* const on_host = reinterpret_cast<const int64_t*>(readings_on_host_.get());
    if (const std::span symbols = stager_.symbols_of(stage); on_host == nullptr && !symbols.empty()) {
      const size_t first = symbols.front();
      driver().download(&readings_[first], stager_.readings() + first * sizeof(int64_t),
                        (symbols.back() + 1 - first) * sizeof(int64_t), stream);
    }
    driver().wait_for_stream(stream);
    stager_.enter(stage, run, {on_host != nullptr ? on_host : readings_.data(), readings_.size()});
  }

  uintptr_t reserve(size_t number, size_t bytes) override {
    if (number >= data_.outline.buffers.size())
      return blocks_[number].reserve(bytes, "the intermediate tensors");
    if (data_.outline.buffers[number].role == plan::Buffer::Role::readings && stager_.end_of_work() > 1)
      return reinterpret_cast<uintptr_t>(readings_on_host_.reserve(bytes));
    return blocks_[number].reserve(bytes, "a copy of an input or output");
  }

  [[nodiscard]] bool can_use(const Binding& binding) const override {
    return binding.memory == Memory::device && binding.bytes > 0 &&
           address_of(binding) % plan::buffer_alignment == 0;
  }

  void bind(int stage) override {
    for (size_t number = stager_.first_step(stage); number < stager_.end_step(stage); ++number)
      bind_step(stage, number);
  }

  void bind_step(int stage, size_t number) {
    const PlanData::Step& step = data_.steps.at(number);
    operands_.clear();
    for (const plan::Place& place : step.operands)
      operands_.push_back(place.buffer < 0 ? resident_.weights + place.offset.evaluate(stager_.sizes())
                                           : stager_.address_of(place));
    draft_.bind(step.launch, resident_.functions.at(step.binary).handle(), stager_.sizes(), operands_);
    Call& call = calls_[number];
    if (draft_ == call) return;
    replays_[stage].chained.note_change();
    replays_[stage].branched.note_change();
    call = draft_;
  }

  void copy_inputs(api::Stream stream) const {
    for (const auto& [from, to] : stager_.copied_inputs()) {
      if (from.memory == Memory::host) {
        driver().upload(to, from.data, from.bytes, stream);
      } else {
        driver().copy(to, address_of(from), from.bytes, stream);
      }
    }
  }

  void copy_outputs(api::Stream stream) const {
    for (const auto& [to, from] : stager_.copied_outputs()) {
      if (to.memory == Memory::host) {
        driver().download(to.data, from, to.bytes, stream);
      } else {
        driver().copy(address_of(to), from, to.bytes, stream);
      }
    }
  }

  const PlanData& data_;
  const Resident& resident_;
  bool overlap_;
  OwnedStream stream_ = make_stream();
  OwnedEvent done_ = make_event(api::event_untimed);

  plan::Stager stager_;
  LateChecks late_checks_;
  std::vector<DeviceMemory> blocks_;
  std::vector<Call> calls_;
  std::vector<Replays> replays_;  // By stage.
  std::vector<int64_t> readings_;
  PinnedMemory readings_on_host_;  // Where kernels leave them if the host waits for them during a run.
  std::optional<Run> timed_;       // Its inputs are still on the device.
  bool checks_are_due_ = false;    // The last run ended with readings that only a wait for it will look at.

  // Kept so that rebinding allocates nothing.
  std::vector<api::Pointer> operands_;
  Call draft_;
};

class DeviceRunner final : public plan::Runner {
 public:
  DeviceRunner(std::shared_ptr<const DevicePlan> plan, const Context& context)
      : plan_(std::move(plan)),
        resident_(plan_->resident_in(context)),
        session_(context, *plan_, **resident_) {}

  void enqueue(const Run& run, Stream stream) override {
    const auto scope = session_.context().enter();
    session_->enqueue(run, static_cast<api::Stream>(stream.handle));
  }

  void synchronize() override {
    const auto scope = session_.context().enter();
    session_->synchronize();
  }

  void run(const Run& run) override {
    enqueue(run, {session_->own_stream()});
    synchronize();
  }

  double time(const Run& run, int repeats) override {
    const auto scope = session_.context().enter();
    return session_->time(run, repeats);
  }

  std::vector<double> profile(const Run& run) override {
    const auto scope = session_.context().enter();
    return session_->profile(run);
  }

  void step_through(const Run& run, const plan::StepWatcher& watch) override {
    const auto scope = session_.context().enter();
    session_->step_through(run, watch);
  }

 private:
  std::shared_ptr<const DevicePlan> plan_;
  std::shared_ptr<const InContext<Resident>> resident_;
  InContext<Session> session_;
};

}  // namespace

std::unique_ptr<plan::Runner> make_runner(std::shared_ptr<const DevicePlan> plan, const Context& context) {
  return std::make_unique<DeviceRunner>(std::move(plan), context);
}

}  // namespace camshaft::cuda
