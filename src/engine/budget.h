#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/allowance.h"
#include "camshaft/memory.h"
#include "onnx/source.h"
#include "plan/footprint.h"

namespace camshaft::engine {

/// The memory that an engine and one of its contexts may take on one device.
class Budget {
 public:
  /// No limit.
  Budget() = default;
  /// The less of `given` and what the device has free now.
  Budget(std::optional<size_t> given, const plan::Backend& backend, const onnx::Source& source);

  /// Counts host memory that the build holds beside the engine, where that is the device's memory too.
  void hold_on_host(size_t bytes) { held_ = rules_.is_shared ? bytes : 0; }

  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] bool was_given() const { return given_.has_value(); }

  /// What is spent whatever the plan: the driver's needs, and the model if it shares the device's memory.
  [[nodiscard]] size_t fixed_bytes() const;
  /// What those of `constants` that are not part of the model take of the device's memory.
  [[nodiscard]] size_t copied_bytes(std::span<const Tensor> constants) const;
  /// How much of the model the others are.
  [[nodiscard]] size_t lent_bytes(std::span<const Tensor> constants) const;
  /// The host memory that a build may spend on merging weights. None on the CPU, which has no launches to
  /// save.
  [[nodiscard]] size_t bytes_for_merging() const;
  /// What is left for footprints.
  [[nodiscard]] size_t room(size_t fixed) const;

  /// Says why `least`, the smallest footprint there is, does not fit, and which budget would do.
  [[nodiscard]] Error refusal(const plan::Footprint& least, size_t fixed) const;

  /// Holds a GPU's tuner to the budget. Null if none was given, or if the device runs no trials.
  [[nodiscard]] std::shared_ptr<Allowance> allowance_for_trials() const;

  /// Whether a plan that was made under another budget keeps to this one.
  [[nodiscard]] bool admits(const MemoryReport& report) const;
  void record_in(MemoryReport& report) const;

 private:
  [[nodiscard]] size_t distinct_bytes(std::span<const Tensor> constants, bool in_model) const;
  [[nodiscard]] size_t usable_part_of(size_t bytes) const;

  std::optional<size_t> given_;
  size_t bytes_ = unlimited_bytes;
  size_t held_ = 0;
  plan::MemoryRules rules_;
  std::vector<Blob> model_;  // If it lies in the device's memory.
};

/// Holds one context to what the report leaves for it. Null if no budget was given: the device then decides.
std::shared_ptr<Allowance> allowance_for_context(const MemoryReport& report);

}  // namespace camshaft::engine
