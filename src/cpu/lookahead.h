#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/kernel.h"

namespace camshaft::cpu {

/// Memory that the next task will touch, dealt out a stretch at a time for this task's inner loop to
/// prefetch. Arithmetic and waiting for memory then overlap, where otherwise they would take turns.
class Lookahead {
 public:
  /// Worth it only if most of each row's step is used.
  static bool suits(int64_t row_step, int64_t row_length) {
    return row_step > 0 && row_step <= 2 * row_length;
  }

  void add(const void* first, int64_t bytes) {
    if (count_ < stretches_.size()) stretches_[count_++] = {static_cast<const std::byte*>(first), bytes};
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }

  /// The next `lines` cache lines, or `otherwise` once all have been dealt.
  const void* take(int64_t lines, const void* otherwise) {
    if (count_ == 0) return otherwise;
    auto& [first, bytes] = stretches_[count_ - 1];
    const void* const taken = first;
    const int64_t taken_bytes = lines * static_cast<int64_t>(cache_line);
    bytes -= taken_bytes;
    if (bytes > 0) {
      first += taken_bytes;
    } else {
      --count_;
    }
    return taken;
  }

 private:
  std::array<std::pair<const std::byte*, int64_t>, 4> stretches_{};
  size_t count_ = 0;
};

}  // namespace camshaft::cpu
