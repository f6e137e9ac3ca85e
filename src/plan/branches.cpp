// The longest chain of a stage keeps its buffers' lives. Any other step's buffers live for as long as it
// might run: from just after the steps that it is sure to follow, to just before those that are sure to
// follow it. Of two steps that may run at once, at least one is off the chain, so their buffers never share
// memory.
#include "plan/branches.h"

#include <algorithm>
#include <bitset>
#include <numeric>

namespace camshaft::plan {
namespace {

constexpr int longest_stage = 2048;
/// Less than this does not pay for the device's signals from branch to branch.
constexpr double least_gain_us = 4;
constexpr double least_gain_share = 0.02;

using StepSet = std::bitset<longest_stage>;

/// What orders the steps of one stage, which it counts from 0.
class Precedence {
 public:
  Precedence(std::span<const Step> steps, std::span<const Buffer> buffers) {
    std::vector<std::vector<int>> writers(buffers.size());
    std::vector<std::vector<int>> readers(buffers.size());
    std::vector<int> input_readers;
    for (int number = 0; const Step& step : steps) {
      // Two writers of a buffer fill different parts, but a writer may replace what was read.
      StepSet needed;
      const auto need = [&](std::span<const int> others) {
        for (const int other : others) needed.set(other);
      };
      need(readers[step.output.buffer]);
      // A caller may bind an output where an input lies.
      if (buffers[step.output.buffer].role == Buffer::Role::output) need(input_readers);
      for (const Place& input : step.inputs) {
        if (input.buffer < 0) continue;
        need(writers[input.buffer]);
        readers[input.buffer].push_back(number);
        if (buffers[input.buffer].role == Buffer::Role::input) input_readers.push_back(number);
      }
      writers[step.output.buffer].push_back(number++);
      add_step(needed);
    }
  }

  /// Those that it waits for itself, the latest first. None of them follows from another.
  [[nodiscard]] const std::vector<int>& waits(int step) const { return waits_[step]; }

  /// The first and the last of the steps that may run beside this one, itself among them.
  [[nodiscard]] std::pair<int, int> leeway(int step) const {
    int first = 0;
    while (ancestors_[step].test(first)) ++first;
    int last = static_cast<int>(ancestors_.size()) - 1;
    while (ancestors_[last].test(step)) --last;
    return {first, last};
  }

  [[nodiscard]] StepSet longest_chain(std::span<const double> times) const {
    std::vector<double> ends;
    const auto end_of = [&](int step) { return ends[step]; };
    for (const std::vector<int>& own : waits_)
      ends.push_back(times[ends.size()] + (own.empty() ? 0 : end_of(std::ranges::max(own, {}, end_of))));
    StepSet chain;
    auto step = static_cast<int>(std::ranges::max_element(ends) - ends.begin());
    for (; !waits_[step].empty(); step = std::ranges::max(waits_[step], {}, end_of)) chain.set(step);
    return chain.set(step);
  }

 private:
  void add_step(const StepSet& needed) {
    StepSet ancestors;
    std::vector<int>& own = waits_.emplace_back();
    for (int other = static_cast<int>(ancestors_.size()); other-- > 0;) {
      if (!needed.test(other) || ancestors.test(other)) continue;
      own.push_back(other);
      ancestors |= ancestors_[other];
      ancestors.set(other);
    }
    ancestors_.push_back(ancestors);
  }

  std::vector<StepSet> ancestors_;
  std::vector<std::vector<int>> waits_;
};

bool gains(const StepSet& chain, std::span<const double> times) {
  double aside = 0;
  for (size_t step = 0; step < times.size(); ++step) aside += chain.test(step) ? 0 : times[step];
  return aside >= std::max(least_gain_us, least_gain_share * std::reduce(times.begin(), times.end()));
}

/// A step's operands and its scratch, by step.
std::vector<std::vector<int>> buffers_touched(const Program& program, const Outline& outline) {
  std::vector<std::vector<int>> touched;
  for (const Step& step : program.steps) {
    touched.push_back({step.output.buffer});
    for (const Place& input : step.inputs) {
      if (input.buffer >= 0) touched.back().push_back(input.buffer);
    }
  }
  for (auto scratch = static_cast<int>(program.buffers.size()); scratch < std::ssize(outline.buffers);
       ++scratch)
    touched[outline.buffers[scratch].first_step].push_back(scratch);
  return touched;
}

}  // namespace

void find_branches(const Program& program, std::span<const double> microseconds, Outline& outline) {
  const std::vector<std::vector<int>> touched = buffers_touched(program, outline);
  outline.waits.assign(program.stage_ends.size(), {});
  for (size_t stage = 0; stage < program.stage_ends.size(); ++stage) {
    const int begin = stage == 0 ? 0 : program.stage_ends[stage - 1];
    const int count = program.stage_ends[stage] - begin;
    if (count == 0 || count > longest_stage) continue;
    const Precedence precedence(std::span(program.steps).subspan(begin, count), program.buffers);
    const std::span times = microseconds.subspan(begin, count);
    const StepSet chain = precedence.longest_chain(times);
    if (!gains(chain, times)) continue;

    for (int step = 0; step < count; ++step) {
      outline.waits[stage].push_back(precedence.waits(step));
      if (chain.test(step)) continue;
      const auto [first, last] = precedence.leeway(step);
      for (const int number : touched[begin + step]) {
        Buffer& buffer = outline.buffers[number];
        buffer.steps_early = std::max(buffer.steps_early, buffer.first_step - (begin + first));
        buffer.steps_late = std::max(buffer.steps_late, begin + last - buffer.last_step);
      }
    }
  }
}

}  // namespace camshaft::plan
