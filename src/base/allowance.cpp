#include "base/allowance.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/out_of_memory.h"
#include "base/text.h"

namespace camshaft {
namespace {

std::shared_ptr<Allowance>& current_allowance() {
  thread_local std::shared_ptr<Allowance> current;
  return current;
}

}  // namespace

Allowance::Scope::Scope(std::shared_ptr<Allowance> allowance)
    : outer_(std::exchange(current_allowance(), std::move(allowance))) {}

Allowance::Scope::~Scope() { current_allowance() = std::move(outer_); }

size_t Allowance::left() {
  const Allowance* const current = current_allowance().get();
  if (current == nullptr) return unlimited_bytes;
  return current->budget_ - std::min<size_t>(current->spent_, current->budget_);
}

Charge::Charge(size_t bytes, std::string_view purpose) {
  const std::shared_ptr<Allowance>& allowance = current_allowance();
  if (!allowance) return;
  if (const size_t left = Allowance::left(); bytes > left) {
    throw OutOfMemory(
        device_error("over the memory budget: {} would take {}, and {} of {} is left", purpose,
                     format_bytes(static_cast<double>(bytes)), format_bytes(static_cast<double>(left)),
                     format_bytes(static_cast<double>(allowance->budget_)))
            .hint("use a smaller batch or input, or build with a larger --memory or with this --shape"));
  }
  allowance->spent_ += bytes;
  refund_ = {nullptr, [allowance, bytes](void*) { allowance->spent_ -= bytes; }};
}

}  // namespace camshaft
