#include "flow/pool.h"

#include <algorithm>
#include <bit>

#include "base/numeric.h"
#include "base/out_of_memory.h"

namespace camshaft::flow {

size_t Pool::capacity_for(size_t bytes) {
  constexpr size_t smallest = 256;
  constexpr size_t large = size_t{1} << 20;
  // Growing by a constant factor keeps the cost of appending linear; large blocks take finer steps.
  return bytes <= large ? std::bit_ceil(std::max(bytes, smallest))
                        : round_up(bytes, std::bit_floor(bytes) / 4);
}

/// Gives its block back when the last array lets go of it.
class Pool::Lease {
 public:
  Lease(Pool& pool, size_t capacity) : pool_(pool), block_(pool.take_block(capacity)), capacity_(capacity) {
    pool.used_bytes_ += capacity;
    pool.most_used_bytes_ = std::max(pool.most_used_bytes_, pool.used_bytes_);
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    pool_.idle_[capacity_].push_back(std::move(block_));
    pool_.used_bytes_ -= capacity_;
    pool_.idle_bytes_ += capacity_;
  }

  [[nodiscard]] void* data() const { return block_.get(); }

 private:
  Pool& pool_;
  std::shared_ptr<void> block_;
  size_t capacity_;
};

Array Pool::take(DType dtype, std::vector<int64_t> shape) {
  const auto lease =
      std::make_shared<Lease>(*this, capacity_for(Tensor::borrow(dtype, shape, nullptr).bytes()));
  return {Tensor::borrow(dtype, std::move(shape), lease->data()), lease};
}

Array Pool::extend(const Array& taken, DType dtype, std::vector<int64_t> shape) {
  Tensor longer = Tensor::borrow(dtype, std::move(shape), taken.tensor.data());
  if (longer.bytes() > capacity_for(taken.tensor.bytes())) return take(dtype, longer.shape());
  return {std::move(longer), taken.lease};
}

std::shared_ptr<void> Pool::take_block(size_t capacity) {
  if (const auto found = idle_.find(capacity); found != idle_.end() && !found->second.empty()) {
    std::shared_ptr<void> block = std::move(found->second.back());
    found->second.pop_back();
    idle_bytes_ -= capacity;
    return block;
  }
  // Freeing waits for the device, so small change is left alone.
  constexpr size_t negligible = size_t{16} << 20;
  if (idle_bytes_ > std::max(most_used_bytes_, negligible)) free_idle_blocks();
  try {
    return transport_.allocate(capacity);
  } catch (const OutOfMemory&) {
    if (idle_bytes_ == 0) throw;
    free_idle_blocks();
    return transport_.allocate(capacity);
  }
}

void Pool::free_idle_blocks() {
  idle_.clear();
  idle_bytes_ = 0;
}

}  // namespace camshaft::flow
