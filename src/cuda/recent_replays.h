#pragma once

#include <list>
#include <span>
#include <vector>

#include "cuda/resources.h"

namespace camshaft::cuda {

/// The CUDA graphs of one list of calls. New pointers and sizes are written into a graph in place, but its
/// launches are fixed, and sizes decide how many passes a sort takes and whether a step has anything to do.
/// So there is a graph for each of the latest few patterns of passes.
class RecentReplays {
 public:
  static constexpr size_t most_kept = 8;

  /// To be called whenever one of the calls is about to differ.
  void note_change() { is_current_ = false; }

  /// A replay of `calls` as they now are, valid until the next call. `record` makes one afresh.
  template <class Record>
  const Replay& find_or(std::span<const Call> calls, const Record& record) {
    if (!is_current_ && !update_one_for(calls)) {
      if (kept_.size() == most_kept) kept_.pop_back();
      kept_.push_front({{calls.begin(), calls.end()}, record()});
    }
    is_current_ = true;
    return kept_.front().replay;
  }

 private:
  struct Entry {
    std::vector<Call> calls;  // As the graph has them.
    Replay replay;
  };

  /// Brings the graph that has these passes up to date and to the front, if there is one.
  bool update_one_for(std::span<const Call> calls);

  std::list<Entry> kept_;  // The latest first.
  bool is_current_ = false;
};

}  // namespace camshaft::cuda
