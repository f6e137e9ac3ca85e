// Copies between parts of tensors, which is how tiles come and go.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "camshaft/engine.h"
#include "ir/shape.h"

namespace camshaft::plan {

/// A box of bytes, from one place to another. Along the last axis they are neighbours on both sides.
struct BoxCopy {
  using Counts = std::array<int64_t, max_rank + 1>;

  struct Side {
    std::byte* data = nullptr;
    Memory memory = Memory::host;
    Counts strides = {};
  };

  int rank = 0;
  Counts extents = {};
  Side from;
  Side to;

  [[nodiscard]] int64_t bytes() const;
  /// The same bytes along as few axes as can be.
  [[nodiscard]] BoxCopy simplified() const;
  /// `count` positions from `first` along one axis, and the whole of the others.
  [[nodiscard]] BoxCopy slice(int axis, int64_t first, int64_t count) const;
  /// A side at `data` that has no gaps.
  [[nodiscard]] Side packed_at(std::byte* data, Memory memory) const;
};

void copy_on_host(const BoxCopy& copy, int threads);

/// Makes copies one after another, beside the work of a stream.
class Conveyor {
 public:
  virtual ~Conveyor() = default;

  /// From here on, the copies and `stream` each come after what the other has been given so far.
  virtual void meet(Stream stream) = 0;
  /// It is done with host memory on return. On a GPU, one side must be the device.
  virtual void copy(const BoxCopy& copy) = 0;
};

}  // namespace camshaft::plan
