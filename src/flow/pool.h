#pragma once

#include <map>
#include <memory>
#include <vector>

#include "flow/content.h"
#include "plan/transport.h"

namespace camshaft::flow {

/// Memory for the tensors between segments. All their users are on one stream, so a block can be handed out
/// again as soon as the host lets go of it. Idle blocks are freed once they outweigh the most that was ever
/// in use.
class Pool {
 public:
  explicit Pool(plan::Transport& transport) : transport_(transport) {}

  /// The size of the block that serves a tensor of `bytes`.
  static size_t capacity_for(size_t bytes);

  /// The array must not outlive the pool. Its elements are not cleared.
  Array take(DType dtype, std::vector<int64_t> shape);
  /// An array no smaller than one that was taken: in the same block if that has room, and else in a new one.
  Array extend(const Array& taken, DType dtype, std::vector<int64_t> shape);

 private:
  class Lease;

  std::shared_ptr<void> take_block(size_t capacity);
  void free_idle_blocks();

  plan::Transport& transport_;
  std::map<size_t, std::vector<std::shared_ptr<void>>> idle_;  // By capacity.
  size_t idle_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t most_used_bytes_ = 0;
};

}  // namespace camshaft::flow
