// Holds a build or a context to its memory budget, whichever part of it allocates.
#pragma once

#include <atomic>
#include <cstddef>
#include <limits>
#include <memory>
#include <string_view>

namespace camshaft {

constexpr size_t unlimited_bytes = std::numeric_limits<size_t>::max();

/// What is left of a budget. Like a CUDA context, one is current on a thread, and allocations find it there.
class Allowance {
 public:
  /// Makes an allowance current while it lasts. Under a null one, nothing is counted.
  class Scope {
   public:
    explicit Scope(std::shared_ptr<Allowance> allowance);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    std::shared_ptr<Allowance> outer_;
  };

  Allowance(size_t budget, size_t spent) : budget_(budget), spent_(spent) {}

  /// Of the current one; unlimited if there is none.
  static size_t left();

 private:
  friend class Charge;

  size_t budget_;
  std::atomic<size_t> spent_;
};

/// Bytes taken from the allowance that was current, until this is destroyed.
class Charge {
 public:
  Charge() = default;
  /// Throws a device error that names `purpose` if less is left.
  Charge(size_t bytes, std::string_view purpose);

 private:
  std::shared_ptr<void> refund_;
};

}  // namespace camshaft
