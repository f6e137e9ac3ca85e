// A run, stage by stage: what both runners do between one wait and the next.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/placement.h"
#include "plan/recent.h"

namespace camshaft::plan {

/// Step `step`'s stage; the last one if there is no such step.
int stage_of_step(const Outline& outline, int step);

/// Activations that get their memory together: those that live within one stage, or those that outlive it.
/// An arena serves one cohort at a time, so it holds nothing alive whenever it has to grow.
struct Cohort {
  int stage = 0;
  int last_stage = 0;
  size_t arena = 0;
  std::vector<size_t> numbers;  // Of its buffers.
  std::vector<Buffer> buffers;
};

/// In the order of their stages.
std::vector<Cohort> cohorts_of(const Outline& outline);
/// What all the arenas take together.
size_t activation_bytes(const Outline& outline, const Sizes& sizes);

/// For a runner on the CPU. Throws an argument error that names a binding in device memory.
void require_host_memory(const Run& run);

/// Completes the sizes of each stage and finds its buffers their memory. It repeats nothing that has not
/// changed since the run before, and an error leaves it fit for the next.
class Stager {
 public:
  class Device {
   public:
    /// Gives block `number` at least `bytes`. It need not keep the content if it grows.
    virtual uintptr_t reserve(size_t number, size_t bytes) = 0;
    /// Whether steps can use the caller's memory where it lies.
    [[nodiscard]] virtual bool can_use(const Binding& binding) const = 0;
    /// Points the steps of a stage at the present sizes and addresses.
    virtual void bind(int stage) = 0;

   protected:
    ~Device() = default;
  };

  /// An input or output for which a block stands in.
  struct Copy {
    Binding binding;
    uintptr_t address = 0;
  };

  /// Both must outlive this.
  Stager(const Outline& outline, Device& device);

  /// Stages are entered in order. `readings` is the content of that buffer after the stage before.
  void enter(int stage, const Run& run, std::span<const int64_t> readings = {});

  [[nodiscard]] int stage_count() const { return static_cast<int>(outline_.stage_ends.size()); }
  /// The stage after the last that does any work. What follows it can only check.
  [[nodiscard]] int end_of_work() const { return end_of_work_; }
  [[nodiscard]] size_t first_step(int stage) const { return stage == 0 ? 0 : end_step(stage - 1); }
  [[nodiscard]] size_t end_step(int stage) const { return outline_.stage_ends[stage]; }
  [[nodiscard]] size_t block_count() const { return outline_.buffers.size() + cohorts_.size(); }
  /// The symbols that become known in a stage, ascending.
  [[nodiscard]] std::span<const size_t> symbols_of(int stage) const { return stages_[stage].symbols; }

  /// Of a stage that has been entered. Empty if, at these sizes, its steps must run one after another.
  [[nodiscard]] std::span<const Waits::value_type> waits_in(int stage) const;

  [[nodiscard]] const Sizes& sizes() const { return sizes_; }
  [[nodiscard]] uintptr_t address_of(const Place& place) const {
    return addresses_.at(place.buffer) + place.offset.evaluate(sizes_);
  }
  [[nodiscard]] uintptr_t readings() const { return readings_; }
  [[nodiscard]] std::span<const Copy> copied_inputs() const { return copied_inputs_; }
  [[nodiscard]] std::span<const Copy> copied_outputs() const { return copied_outputs_; }

 private:
  struct Stage {
    std::vector<size_t> symbols;
    std::vector<size_t> buffers;  // All but activations.
    std::vector<size_t> cohorts;
  };

  struct Placed {
    Recent<Placement> recent;
    const Placement* placement = nullptr;
    uintptr_t start = 0;
  };

  void note_change(int stage) { first_stale_ = std::min(first_stale_, stage); }
  void find_cohort(size_t number, const Run& run);
  uintptr_t find_buffer(size_t number, const Run& run);

  const Outline& outline_;
  Device& device_;
  std::vector<Cohort> cohorts_;
  std::vector<Stage> stages_;
  int end_of_work_ = 1;

  int first_stale_ = 0;  // From here on, steps are not bound to `bound_sizes_` and `addresses_`.
  Sizes sizes_;
  Sizes bound_sizes_;
  std::vector<uintptr_t> addresses_;  // By buffer.
  std::vector<Placed> placed_;        // By cohort.
  uintptr_t readings_ = 0;
  std::vector<Copy> copied_inputs_;
  std::vector<Copy> copied_outputs_;
  std::vector<int64_t> key_;
};

}  // namespace camshaft::plan
