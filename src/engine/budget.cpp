#include "engine/budget.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/numeric.h"

namespace camshaft::engine {
namespace {

constexpr size_t kibibyte = 1024;
constexpr size_t mebibyte = kibibyte * kibibyte;

// On the host, a share of the budget is left for the heap, the stacks and generated code.
constexpr size_t host_margin_divisor = 16;
constexpr size_t largest_host_margin = 32 * mebibyte;

std::string in_bytes(size_t bytes) { return format_bytes(static_cast<double>(bytes)); }

bool lies_in(const Blob& blob, const std::byte* address) {
  return std::less_equal()(blob.bytes.data(), address) &&
         std::less()(address, blob.bytes.data() + blob.size());
}

}  // namespace

Budget::Budget(std::optional<size_t> given, const plan::Backend& backend, const onnx::Source& source)
    : given_(given), rules_(backend.memory()) {
  if (rules_.is_shared) {
    model_ = {source.model};
    for (const onnx::ExternalFile& file : source.external_files) model_.push_back(file.content);
  }
  // The model is in memory already, and `fixed_bytes` will count it.
  if (const std::optional<size_t> free = backend.free_bytes())
    bytes_ = *free + fixed_bytes() - rules_.reserved;
  bytes_ = std::min(bytes_, given.value_or(unlimited_bytes));
}

size_t Budget::fixed_bytes() const {
  size_t bytes = rules_.reserved + held_;
  for (const Blob& blob : model_) bytes += blob.size();
  return bytes;
}

size_t Budget::distinct_bytes(std::span<const Tensor> constants, bool in_model) const {
  std::set<const std::byte*> seen;
  size_t bytes = 0;
  for (const Tensor& constant : constants) {
    const auto holds_it = [&](const Blob& blob) { return lies_in(blob, constant.data()); };
    if (seen.insert(constant.data()).second && std::ranges::any_of(model_, holds_it) == in_model)
      bytes += constant.bytes();
  }
  return bytes;
}

size_t Budget::copied_bytes(std::span<const Tensor> constants) const {
  return rules_.is_shared ? distinct_bytes(constants, false) : 0;
}

size_t Budget::lent_bytes(std::span<const Tensor> constants) const {
  return std::min(distinct_bytes(constants, true), fixed_bytes());  // External tensors may overlap.
}

size_t Budget::bytes_for_merging() const {
  // A model with more has products so large that merging them would gain little.
  constexpr size_t most = 256 * mebibyte;
  constexpr size_t share = 32;
  if (!rules_.is_gpu || (rules_.is_shared && was_given())) return 0;
  return rules_.is_shared ? std::min(most, room(fixed_bytes()) / share) : most;
}

size_t Budget::usable_part_of(size_t bytes) const {
  return bytes - (rules_.is_shared ? std::min(bytes / host_margin_divisor, largest_host_margin) : 0);
}

size_t Budget::room(size_t fixed) const { return std::max(usable_part_of(bytes_), fixed) - fixed; }

Error Budget::refusal(const plan::Footprint& least, size_t fixed) const {
  const size_t needed = least.total() + fixed;
  const size_t unit = needed < 16 * mebibyte ? kibibyte : mebibyte;
  size_t enough = round_up(needed, unit);
  while (usable_part_of(enough) < needed) enough += unit;
  const std::string figure = fmt::format("{}{}", enough / unit, unit == kibibyte ? "KiB" : "MiB");

  const bool is_asked_for = given_ == bytes_;
  Error error(
      is_asked_for ? Error::Kind::argument : Error::Kind::device,
      fmt::format("out of memory: this step needs {} for the tensors that are alive while it runs, and "
                  "the whole plan {}, but {}",
                  in_bytes(least.peak.bytes), in_bytes(enough),
                  is_asked_for ? "the budget is " + in_bytes(bytes_) : in_bytes(bytes_) + " is free"));
  if (!least.peak.label.empty()) error.within(least.peak.label);
  for (const auto& [name, bytes] : {std::pair{"weights", least.weights},
                                    {"activations", least.activations},
                                    {"workspace", least.workspace},
                                    {"staging", least.staging},
                                    {"overhead", least.overhead + enough - least.total()}})
    error.detail(fmt::format("{:<12} {}", name, in_bytes(bytes)));
  const bool is_for_weights = least.weights > least.activations + least.staging;
  return error.hint(
      fmt::format("the smallest budget that would work is {}; {}, or use {}", figure,
                  is_asked_for ? "give --memory " + figure : "free that much",
                  is_for_weights ? "a smaller model or a lower --precision" : "a smaller batch or input"));
}

std::shared_ptr<Allowance> Budget::allowance_for_trials() const {
  return given_ && rules_.is_gpu ? std::make_shared<Allowance>(*given_, fixed_bytes()) : nullptr;
}

bool Budget::admits(const MemoryReport& report) const {
  return report.total() - (was_given() ? 0 : report.staging) <= bytes_;
}

void Budget::record_in(MemoryReport& report) const {
  report.budget = given_.value_or(bytes_ == unlimited_bytes ? 0 : bytes_);
  report.budget_was_given = was_given();
}

std::shared_ptr<Allowance> allowance_for_context(const MemoryReport& report) {
  return report.budget_was_given
             ? std::make_shared<Allowance>(report.budget, report.weights + report.overhead)
             : nullptr;
}

}  // namespace camshaft::engine
