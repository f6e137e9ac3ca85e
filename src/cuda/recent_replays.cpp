#include "cuda/recent_replays.h"

#include <algorithm>

namespace camshaft::cuda {

bool RecentReplays::update_one_for(std::span<const Call> calls) {
  const auto found = std::ranges::find_if(kept_, [&](const Entry& entry) {
    return std::ranges::equal(entry.calls, calls, {}, &Call::passes, &Call::passes);
  });
  if (found == kept_.end()) return false;
  // It is held apart meanwhile, so that a failure drops a graph that is half rewritten.
  std::list<Entry> held;
  held.splice(held.begin(), kept_, found);
  for (size_t number = 0; number < calls.size(); ++number) {
    if (found->calls[number] == calls[number]) continue;
    found->replay.update(number, calls[number]);
    found->calls[number] = calls[number];
  }
  kept_.splice(kept_.begin(), held);
  return true;
}

}  // namespace camshaft::cuda
