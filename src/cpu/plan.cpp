// Running a plan: the steps in order, on the calling thread and its OpenMP team.
#include "cpu/plan.h"

#include <algorithm>

#include "base/clock.h"
#include "cpu/memory.h"
#include "plan/stages.h"

namespace camshaft::cpu {
namespace {

/// A step at the sizes and addresses of the latest run.
struct ReadyStep {
  plan::Recent<Launch> launches;
  const Launch* launch = nullptr;  // Null if the output is empty.
  std::vector<const std::byte*> inputs;
  std::byte* output = nullptr;
};

std::byte* memory_at(uintptr_t address) { return reinterpret_cast<std::byte*>(address); }

class Runner final : public plan::Runner, plan::Stager::Device {
 public:
  explicit Runner(std::shared_ptr<const Plan> plan)
      : plan_(std::move(plan)),
        stager_(plan_->outline(), *this),
        blocks_(stager_.block_count()),
        steps_(plan_->steps().size()) {}

  void enqueue(const plan::Run& run, Stream /*stream*/) override { this->run(run); }
  void synchronize() override {}

  void run(const plan::Run& run) override {
    for_each_step(run, [&](size_t number) { execute(steps_[number]); });
  }

  double time(const plan::Run& run, int repeats) override {
    return milliseconds_of([&] {
             for (int i = 0; i < repeats; ++i) this->run(run);
           }) /
           repeats;
  }

  /// Each step's least time over a few whole runs, so that it finds the caches as it would in use.
  std::vector<double> profile(const plan::Run& run) override {
    constexpr int rounds = 5;
    std::vector<double> least(steps_.size(), std::numeric_limits<double>::infinity());
    for (int round = 0; round < rounds; ++round) {
      for_each_step(run, [&](size_t number) {
        least[number] = std::min(least[number], milliseconds_of([&] { execute(steps_[number]); }));
      });
    }
    return least;
  }

  void step_through(const plan::Run& run, const plan::StepWatcher& watch) override {
    for_each_step(run, [&](size_t number) {
      execute(steps_[number]);
      watch(number, stager_);
    });
  }

 private:
  template <class Visit>
  void for_each_step(const plan::Run& run, const Visit& visit) {
    plan::require_host_memory(run);
    stager_.enter(0, run);
    for (const auto& [from, to] : stager_.copied_inputs())
      std::copy_n(static_cast<const std::byte*>(from.data), from.bytes, memory_at(to));
    for (int stage = 0; stage < stager_.stage_count(); ++stage) {
      if (stage > 0)
        stager_.enter(stage, run,
                      {reinterpret_cast<const int64_t*>(stager_.readings()), stager_.sizes().size()});
      for (size_t number = stager_.first_step(stage); number < stager_.end_step(stage); ++number)
        visit(number);
    }
    for (const auto& [to, from] : stager_.copied_outputs())
      std::copy_n(memory_at(from), to.bytes, static_cast<std::byte*>(to.data));
  }

  void execute(const ReadyStep& step) {
    if (step.launch == nullptr) return;
    scratch_.reserve(step.launch->scratch_bytes);
    step.launch->run({step.inputs, step.output, scratch_.data()});
  }

  uintptr_t reserve(size_t number, size_t bytes) override {
    blocks_[number].reserve(bytes);
    return reinterpret_cast<uintptr_t>(blocks_[number].data());
  }

  [[nodiscard]] bool can_use(const plan::Binding& binding) const override {
    return reinterpret_cast<uintptr_t>(binding.data) % plan::buffer_alignment == 0;
  }

  void bind(int stage) override {
    for (size_t number = stager_.first_step(stage); number < stager_.end_step(stage); ++number)
      bind_step(plan_->steps()[number], steps_[number]);
  }

  /// A kernel is prepared again only if a size of its own is new.
  void bind_step(const PlannedStep& step, ReadyStep& ready) {
    const Sizes& sizes = stager_.sizes();
    ready.launch = nullptr;
    if (step.output_elements.evaluate(sizes) <= 0) return;
    key_.clear();
    for (const int number : step.symbols) key_.push_back(sizes[number]);
    ready.launch = &ready.launches.find_or(key_, [&] { return step.kernel.prepare(sizes); });
    ready.inputs.clear();
    for (const plan::Place& input : step.inputs)
      ready.inputs.push_back(input.buffer < 0 ? nullptr : memory_at(stager_.address_of(input)));
    ready.output = memory_at(stager_.address_of(step.output));
  }

  std::shared_ptr<const Plan> plan_;
  plan::Stager stager_;
  std::vector<Block> blocks_;
  std::vector<ReadyStep> steps_;
  Block scratch_;
  std::vector<int64_t> key_;
};

}  // namespace

std::unique_ptr<plan::Runner> Plan::make_runner() const {
  return std::make_unique<Runner>(std::static_pointer_cast<const Plan>(shared_from_this()));
}

size_t Plan::weight_bytes() const {
  size_t bytes = 0;
  for (const PlannedStep& step : steps_) bytes += step.kernel.weight_bytes;
  return bytes;
}

}  // namespace camshaft::cpu
