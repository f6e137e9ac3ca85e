#include "plan/stages.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace camshaft::plan {

int stage_of_step(const Outline& outline, int step) {
  const std::vector<int>& ends = outline.stage_ends;
  return static_cast<int>(std::upper_bound(ends.begin(), ends.end() - 1, step) - ends.begin());
}

std::vector<Cohort> cohorts_of(const Outline& outline) {
  std::map<std::pair<int, bool>, Cohort> gathered;
  for (size_t number = 0; number < outline.buffers.size(); ++number) {
    Buffer buffer = outline.buffers[number];
    if (buffer.role != Buffer::Role::activation) continue;
    const int last_stage = std::max(buffer.stage, stage_of_step(outline, buffer.last_step));
    Cohort& cohort = gathered[{buffer.stage, last_stage > buffer.stage}];
    cohort.stage = buffer.stage;
    cohort.last_stage = std::max(cohort.last_stage, last_stage);
    cohort.numbers.push_back(number);
    // Placement takes time for every step that it looks at, and only this stage's can tell lives apart.
    const int begin = buffer.stage == 0 ? 0 : outline.stage_ends.at(buffer.stage - 1);
    const int end = outline.stage_ends.at(buffer.stage);
    for (int* step : {&buffer.first_step, &buffer.last_step}) *step = std::clamp(*step, begin, end) - begin;
    cohort.buffers.push_back(std::move(buffer));
  }

  std::vector<Cohort> cohorts;
  std::multimap<int, size_t> arenas;  // By the last stage that has a use for each.
  for (auto& [key, cohort] : gathered) {
    const bool one_is_free = !arenas.empty() && arenas.begin()->first < cohort.stage;
    cohort.arena = one_is_free ? arenas.extract(arenas.begin()).mapped() : arenas.size();
    arenas.emplace(cohort.last_stage, cohort.arena);
    cohorts.push_back(std::move(cohort));
  }
  return cohorts;
}

size_t activation_bytes(const Outline& outline, const Sizes& sizes) {
  std::map<size_t, size_t> arenas;
  for (Cohort& cohort : cohorts_of(outline)) {
    // What is to be measured has only been guessed, and the model may not be able to run at the guess.
    for (Buffer& buffer : cohort.buffers) buffer.bytes = std::max<int64_t>(buffer.bytes.evaluate(sizes), 0);
    arenas[cohort.arena] = std::max(arenas[cohort.arena], place(cohort.buffers, sizes).bytes);
  }
  size_t total = 0;
  for (const auto& [arena, bytes] : arenas) total += bytes;
  return total;
}

void require_host_memory(const Run& run) {
  for (const auto& [bindings, role] : {std::pair{&run.inputs, "input"}, {&run.outputs, "output"}}) {
    const auto found = std::ranges::find(*bindings, Memory::device, &Binding::memory);
    if (found == bindings->end()) continue;
    throw argument_error("{} {} is in device memory, but this engine runs on the CPU", role,
                         found - bindings->begin())
        .hint("bind host memory, or build the engine with the device \"cuda\"");
  }
}

Stager::Stager(const Outline& outline, Device& device)
    : outline_(outline),
      device_(device),
      cohorts_(cohorts_of(outline)),
      stages_(outline.stage_ends.size()),
      sizes_(outline.signature.usual_sizes()),
      bound_sizes_(sizes_),
      addresses_(outline.buffers.size()),
      placed_(cohorts_.size()) {
  for (size_t number = 0; number < sizes_.size(); ++number) {
    const int stage = outline.signature.symbols[number].stage;
    if (stage != Symbol::never) stages_.at(stage).symbols.push_back(number);
  }
  for (size_t number = 0; number < outline.buffers.size(); ++number) {
    const Buffer& buffer = outline.buffers[number];
    if (buffer.role != Buffer::Role::activation) stages_.at(buffer.stage).buffers.push_back(number);
  }
  for (size_t number = 0; number < cohorts_.size(); ++number)
    stages_.at(cohorts_[number].stage).cohorts.push_back(number);
  const int last = stage_count() - 1;
  const bool only_checks = last > 0 && first_step(last) == end_step(last) && stages_[last].buffers.empty();
  end_of_work_ = only_checks ? last : last + 1;
}

void Stager::enter(int stage, const Run& run, std::span<const int64_t> readings) {
  if (stage == 0) {
    for (const size_t number : stages_[0].symbols) sizes_[number] = run.sizes.at(number);
    copied_inputs_.clear();
    copied_outputs_.clear();
  } else {
    outline_.signature.enter_stage(stage, readings, sizes_);
  }
  if (stage >= end_of_work_) return;

  for (const size_t number : stages_[stage].symbols) {
    if (std::exchange(bound_sizes_[number], sizes_[number]) != sizes_[number]) note_change(stage);
  }
  for (const size_t number : stages_[stage].cohorts) find_cohort(number, run);
  for (const size_t number : stages_[stage].buffers) {
    const uintptr_t address = find_buffer(number, run);
    if (std::exchange(addresses_[number], address) != address) note_change(stage);
  }
  if (stage < first_stale_) return;
  device_.bind(stage);
  first_stale_ = stage + 1;
}

std::span<const Waits::value_type> Stager::waits_in(int stage) const {
  const auto suits = [&](size_t cohort) { return placed_[cohort].placement->suits_branches; };
  if (stage >= std::ssize(outline_.waits) || !std::ranges::all_of(stages_[stage].cohorts, suits)) return {};
  return outline_.waits[stage];
}

void Stager::find_cohort(size_t number, const Run& run) {
  const Cohort& cohort = cohorts_[number];
  Placed& placed = placed_[number];
  if (cohort.stage >= first_stale_) {
    key_.clear();
    for (const Buffer& buffer : cohort.buffers) key_.push_back(buffer.bytes.evaluate(sizes_));
    placed.placement = &placed.recent.find_or(key_, [&] { return place(cohort.buffers, sizes_); });
  }
  // Another cohort may have moved the arena since the run before.
  const size_t bytes = placed.placement->bytes;
  const bool borrows = number == 0 && run.arena.data != nullptr && bytes <= run.arena.bytes;
  const uintptr_t start = borrows ? reinterpret_cast<uintptr_t>(run.arena.data)
                                  : device_.reserve(outline_.buffers.size() + cohort.arena, bytes);
  if (std::exchange(placed.start, start) != start) note_change(cohort.stage);
  if (cohort.stage < first_stale_) return;
  for (size_t k = 0; k < cohort.numbers.size(); ++k)
    addresses_[cohort.numbers[k]] = start + placed.placement->offsets[k];
}

uintptr_t Stager::find_buffer(size_t number, const Run& run) {
  const Buffer& buffer = outline_.buffers[number];
  if (buffer.role == Buffer::Role::readings) return readings_ = device_.reserve(number, buffer.bytes.value());
  const bool is_input = buffer.role == Buffer::Role::input;
  ensure(buffer.stage == 0 || run.find_output, "nothing finds memory for output {}", buffer.port);
  const Binding binding = buffer.stage > 0 ? run.find_output(buffer.port, sizes_)
                                           : (is_input ? run.inputs : run.outputs).at(buffer.port);
  if (device_.can_use(binding)) return reinterpret_cast<uintptr_t>(binding.data);
  const uintptr_t address = device_.reserve(number, binding.bytes);
  if (binding.bytes > 0) (is_input ? copied_inputs_ : copied_outputs_).push_back({binding, address});
  return address;
}

}  // namespace camshaft::plan
