#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "cpu/kernel.h"
#include "cpu/threads.h"

namespace camshaft::cpu {

/// One thread's way through tasks that lie in contiguous shares, one for each thread. Having finished its own
/// it helps with the others', since cores that are of two kinds, or are shared with other work, do not keep
/// the same pace.
class TaskTaker {
 public:
  struct alignas(cache_line) Share {
    int64_t next;
    int64_t end;
  };

  TaskTaker(std::span<Share> shares, int thread) : shares_(shares), first_(thread) {}

  std::optional<int64_t> take() {
    for (; emptied_ < shares_.size(); ++emptied_) {
      Share& share = shares_[(first_ + emptied_) % shares_.size()];
      const int64_t task = std::atomic_ref(share.next).fetch_add(1, std::memory_order_relaxed);
      if (task < share.end) return task;
    }
    return std::nullopt;
  }

 private:
  std::span<Share> shares_;
  size_t first_;
  size_t emptied_ = 0;
};

/// Calls `work(taker, thread)` on a thread for each element of `shares`, to do `count` tasks between them.
template <class Work>
void pool_tasks(std::span<TaskTaker::Share> shares, int64_t count, const Work& work) {
  for (int64_t thread = 0; TaskTaker::Share & share : shares) {
    const Range tasks = Range{0, count}.share(thread++, std::ssize(shares));
    share = {tasks.begin, tasks.end};
  }
  on_threads(count == 1 ? 1 : static_cast<int>(shares.size()),
             [&](int thread, int /*team*/) { work(TaskTaker(shares, thread), thread); });
}

}  // namespace camshaft::cpu
