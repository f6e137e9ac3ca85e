// Each buffer takes the tightest gap among those alive beside it.
#include "plan/placement.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/numeric.h"
#include "plan/branches.h"

namespace camshaft::plan {
namespace {

struct Block {
  size_t buffer = 0;
  size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
  size_t offset = 0;

  [[nodiscard]] size_t end() const { return offset + bytes; }
};

/// The placed blocks, filed by when they live, so that a search meets few but a block's contemporaries.
class Calendar {
 public:
  void add(const Block& block) {
    pages_.resize(std::max(pages_.size(), page_of(block.last_step) + 1));
    for (size_t page = page_of(block.first_step); page <= page_of(block.last_step); ++page)
      pages_[page].push_back(&block);
  }

  /// In the order of their offsets.
  [[nodiscard]] std::vector<const Block*> alive_with(const Block& block) const {
    std::vector<const Block*> found;
    const size_t end = std::min(pages_.size(), page_of(block.last_step) + 1);
    for (size_t page = page_of(block.first_step); page < end; ++page) {
      for (const Block* other : pages_[page]) {
        // Two lives may share many pages; they are matched on the first.
        const int meeting = std::max(block.first_step, other->first_step);
        if (page_of(meeting) == page && meeting <= std::min(block.last_step, other->last_step))
          found.push_back(other);
      }
    }
    std::ranges::sort(found, {}, &Block::offset);
    return found;
  }

 private:
  static size_t page_of(int step) { return static_cast<size_t>(step) / steps_per_page; }

  static constexpr size_t steps_per_page = 32;
  std::vector<std::vector<const Block*>> pages_;
};

/// The start of the smallest gap that holds `bytes`, else the end of the last neighbour.
size_t tightest_gap(std::span<const Block* const> neighbours, size_t bytes) {
  std::optional<std::pair<size_t, size_t>> best;  // Its size, then its start.
  size_t end = 0;
  for (const Block* neighbour : neighbours) {
    if (neighbour->offset >= end + bytes) {
      const std::pair gap = {neighbour->offset - end, end};
      best = std::min(best.value_or(gap), gap);
    }
    end = std::max(end, neighbour->end());
  }
  return best ? best->second : end;
}

/// Returns the block that reaches highest.
std::vector<Block>::iterator place_in_order(std::vector<Block>& blocks) {
  Calendar calendar;
  for (Block& block : blocks) {
    block.offset = tightest_gap(calendar.alive_with(block), block.bytes);
    calendar.add(block);
  }
  return std::ranges::max_element(blocks, {}, &Block::end);
}

/// It packs well, but each block looks at every other that lives beside it. Where much is wasted, the block
/// that stuck out gets the first choice in another try.
void place_largest_first(std::vector<Block>& blocks, size_t most_alive) {
  constexpr int most_retries = 4;
  if (blocks.empty()) return;
  std::ranges::stable_sort(blocks, [](const Block& a, const Block& b) {
    return std::tie(b.bytes, a.first_step) < std::tie(a.bytes, b.first_step);
  });
  const size_t good_enough = most_alive / 16 * 17;
  auto highest = place_in_order(blocks);
  size_t best = highest->end();
  if (best <= good_enough) return;

  std::vector<Block> trial = blocks;
  highest = trial.begin() + (highest - blocks.begin());
  for (int retries = 0; retries < most_retries && best > good_enough; ++retries) {
    std::rotate(trial.begin(), highest, highest + 1);
    highest = place_in_order(trial);
    if (highest->end() >= best) continue;
    best = highest->end();
    blocks = trial;
  }
}

/// The free parts of an arena that has no end.
class Gaps {
 public:
  Gaps() { add(0, std::numeric_limits<size_t>::max()); }

  size_t take(size_t bytes) {
    const auto [size, start] = *by_size_.lower_bound({bytes, 0});
    remove(start);
    if (size > bytes) add(start + bytes, size - bytes);
    return start;
  }

  void give_back(size_t start, size_t bytes) {
    if (by_start_.contains(start + bytes)) bytes += remove(start + bytes);
    if (const auto next = by_start_.lower_bound(start); next != by_start_.begin()) {
      if (const auto [before, size] = *std::prev(next); before + size == start) {
        bytes += remove(before);
        start = before;
      }
    }
    add(start, bytes);
  }

 private:
  void add(size_t start, size_t bytes) {
    by_start_.emplace(start, bytes);
    by_size_.emplace(bytes, start);
  }

  size_t remove(size_t start) {
    const size_t bytes = by_start_.extract(start).mapped();
    by_size_.erase({bytes, start});
    return bytes;
  }

  std::map<size_t, size_t> by_start_;
  std::set<std::pair<size_t, size_t>> by_size_;
};

/// It packs less well, but takes no longer when thousands of blocks are alive at once.
void place_earliest_first(std::span<Block> blocks) {
  std::ranges::stable_sort(blocks, {}, &Block::first_step);
  Gaps gaps;
  std::multimap<int, const Block*> alive;  // By last step.
  for (Block& block : blocks) {
    for (auto old = alive.begin(); old != alive.end() && old->first < block.first_step;
         old = alive.erase(old))
      gaps.give_back(old->second->offset, old->second->bytes);
    block.offset = gaps.take(block.bytes);
    alive.emplace(block.last_step, &block);
  }
}

bool is_crowded(std::span<const Block> blocks) {
  constexpr size_t longest_mean_life = 256;
  size_t steps_lived = 0;
  for (const Block& block : blocks) steps_lived += block.last_step - block.first_step;
  return steps_lived > longest_mean_life * blocks.size();
}

Placement place_by_lives(std::span<const Buffer> buffers, const Sizes& sizes) {
  std::vector<Block> blocks;
  for (size_t index = 0; index < buffers.size(); ++index) {
    const Buffer& buffer = buffers[index];
    if (buffer.role != Buffer::Role::activation) continue;
    const int64_t bytes = buffer.bytes.evaluate(sizes);
    ensure(bytes >= 0 && buffer.first_step >= 0 && buffer.first_step <= buffer.last_step,
           "buffer {} takes {} bytes from step {} to step {}", index, bytes, buffer.first_step,
           buffer.last_step);
    if (bytes == 0) continue;
    blocks.push_back(
        {index, round_up(static_cast<size_t>(bytes), arena_alignment), buffer.first_step, buffer.last_step});
  }
  if (is_crowded(blocks)) {
    place_earliest_first(blocks);
  } else {
    place_largest_first(blocks, std::ranges::max(bytes_alive(buffers, sizes)));
  }

  Placement placement = {std::vector<size_t>(buffers.size())};
  for (const Block& block : blocks) {
    placement.offsets[block.buffer] = block.offset;
    placement.bytes = std::max(placement.bytes, block.end());
  }
  return placement;
}

}  // namespace

size_t arena_bytes(const Buffer& buffer, const Sizes& sizes) {
  if (buffer.role != Buffer::Role::activation) return 0;
  return round_up(static_cast<size_t>(std::max<int64_t>(buffer.bytes.evaluate(sizes), 0)), arena_alignment);
}

std::vector<size_t> bytes_alive(std::span<const Buffer> buffers, const Sizes& sizes) {
  std::vector<size_t> alive(1);  // First as changes, which may wrap around.
  for (const Buffer& buffer : buffers) {
    if (buffer.role != Buffer::Role::activation) continue;
    const size_t bytes = arena_bytes(buffer, sizes);
    alive.resize(std::max<size_t>(alive.size(), buffer.last_step + 2));
    alive[buffer.first_step] += bytes;
    alive[buffer.last_step + 1] -= bytes;
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  return alive;
}

Placement place(std::span<const Buffer> buffers, const Sizes& sizes) {
  Placement in_turn = place_by_lives(buffers, sizes);
  if (std::ranges::all_of(buffers,
                          [](const Buffer& buffer) { return buffer.steps_early + buffer.steps_late == 0; }))
    return in_turn;
  std::vector<Buffer> longer(buffers.begin(), buffers.end());
  for (Buffer& buffer : longer) {
    buffer.first_step = std::max(buffer.first_step - buffer.steps_early, 0);
    buffer.last_step += buffer.steps_late;
  }
  Placement at_once = place_by_lives(longer, sizes);
  in_turn.suits_branches = false;
  return at_once.bytes <= in_turn.bytes + most_bytes_for_branches ? at_once : in_turn;
}

}  // namespace camshaft::plan
