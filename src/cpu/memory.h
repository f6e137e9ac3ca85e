#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "base/allowance.h"

namespace camshaft::cpu {

/// Uninitialised memory that starts on a cache line, and on huge pages if it is large enough to gain by them.
class Block {
 public:
  Block() = default;
  explicit Block(size_t bytes) { reserve(bytes); }

  /// Grows to at least `bytes`, losing the contents if it has to move.
  void reserve(size_t bytes);
  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };

  std::unique_ptr<std::byte, Free> data_;
  size_t bytes_ = 0;
  Charge charge_;
};

}  // namespace camshaft::cpu
