// A stable sort of `args.lists` lists of `args.length` entries, of which only the first `args.keep` are
// wanted. The first pass sorts tiles in shared memory. Each later one merges `kWays` runs into one, and drops
// what can no longer be among the wanted. With `kCounts`, one pass finds each entry's rank by counting
// instead.
#pragma once

#include "grid.cuh"

constexpr Key kLastKey = ~Key{0};

struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  int position;  // Negative for padding.
};

/// An unsigned number that is ordered as `element` is, with NaN on top and the two zeros equal.
template <class T>
__forceinline__ Key key_of(T element) {
  constexpr Key kSign = ~(kLastKey >> 1);
  const Wide<T> value = widen(element);
  if constexpr (kIsFloat<Wide<T>>) {
    const Key bits = value == 0 ? 0 : bits_of(value);
    return value != value ? kLastKey : (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return T(-1) < T(0) ? Key(value) ^ kSign : Key(value);
  }
}

/// Where a pass leaves the runs of a list. Passes take turns with the two halves of the scratch.
__forceinline__ Entry* runs_after(const Arguments& args, int pass, i64 list) {
  return reinterpret_cast<Entry*>(args.entries) + (pass % 2 * i64(args.lists) + list) * args.length;
}

/// The plainest order: by key, and then by position. An order also has `Key key(list, position)`.
struct StableOrder {
  const Arguments& args;

  __forceinline__ bool wins_tie(i64 /*list*/, int a, int b) const { return a < b; }
  /// Takes each wanted entry in the last pass.
  __forceinline__ void finish(i64 list, int rank, Entry entry) const {
    runs_after(args, args.sort_passes - 1, list)[rank] = entry;
  }
  __forceinline__ const Entry* sorted(i64 list) const { return runs_after(args, args.sort_passes - 1, list); }
};

template <class Order>
class Sorter {
 public:
  __forceinline__ Sorter(const Arguments& args, int pass) : args(args), order{{args}}, pass(pass) {}

  /// The whole grid must call this.
  __forceinline__ void run() const {
    if constexpr (kCounts) {
      count_ranks();
    } else if (pass == 0) {
      sort_tiles();
    } else {
      merge_runs();
    }
  }

 private:
  __forceinline__ bool precedes(i64 list, Entry a, Entry b) const {
    return a.key != b.key ? a.key < b.key : order.wins_tie(list, a.position, b.position);
  }

  __forceinline__ void place(i64 list, i64 run_start, int rank, Entry entry) const {
    if (rank >= args.keep) return;
    if (pass == args.sort_passes - 1) {
      order.finish(list, rank, entry);
    } else {
      runs_after(args, pass, list)[run_start + rank] = entry;
    }
  }

  /// Comparing every pair is more work, but it spreads over the whole device and has no steps to wait for. A
  /// block holds a list's keys and ranks `kWarp` of them, with a team of threads for each.
  __forceinline__ void count_ranks() const {
    constexpr int kTeam = kThreads / kWarp;
    Key* const keys = reinterpret_cast<Key*>(shared_memory());
    const int parts = ceil_div(args.length, kWarp);
    for (i64 task = blockIdx.x; task < i64(args.lists) * parts; task += gridDim.x) {
      const i64 list = quotient<i64>(task, parts);
#pragma unroll 4
      for (int position = threadIdx.x; position < args.length; position += kThreads)
        keys[position] = order.key(list, position);
      sync_block();
      const int position = int(task - list * parts) * kWarp + threadIdx.x / kTeam;
      const Entry own = {keys[smaller(position, args.length - 1)], position};
      u32 rank = 0;
#pragma unroll 8
      for (int other = threadIdx.x % kTeam; other < args.length; other += kTeam)
        rank += u32(keys[other] < own.key) | (u32(keys[other] == own.key) & u32(other < position));
#pragma unroll
      for (int distance = 1; distance < kTeam; distance *= 2) rank += shuffle_xor(rank, distance);
      if (threadIdx.x % kTeam == 0 && position < args.length) place(list, 0, rank, own);
      sync_block();
    }
  }

  /// A bitonic network in which every comparison points the same way, so that padding stays at the end. A
  /// block holds several tiles if lists are short.
  __forceinline__ void sort_tiles() const {
    Entry* const slots = reinterpret_cast<Entry*>(shared_memory());
    const i64 tiles_per_list = (i64(args.length) + kTile - 1) / kTile;
    constexpr int kTilesPerBlock = kSlots / kTile;
    for (i64 first = i64(blockIdx.x) * kTilesPerBlock; first < args.lists * tiles_per_list;
         first += i64(gridDim.x) * kTilesPerBlock) {
      const auto list_of = [&](int slot) { return quotient(first + slot / kTile, tiles_per_list); };
      const auto start_of = [&](int slot) { return rest(first + slot / kTile, tiles_per_list) * kTile; };
      for (int slot = threadIdx.x; slot < kSlots; slot += kThreads) {
        const i64 position = start_of(slot) + slot % kTile;
        const bool exists = list_of(slot) < args.lists && position < args.length;
        slots[slot] =
            exists ? Entry{order.key(list_of(slot), int(position)), int(position)} : Entry{kLastKey, -1};
      }
      sync_block();
      for (int size = 2; size <= kTile && size / 2 < args.length; size *= 2) {
        for (int gap = size / 2; gap > 0; gap /= 2) {
          for (int pair = threadIdx.x; pair < kSlots / 2; pair += kThreads) {
            const int low = 2 * pair - (pair & (gap - 1));
            const int high = gap == size / 2 ? low ^ (size - 1) : low + gap;
            const Entry a = slots[low];
            const Entry b = slots[high];
            if (b.position >= 0 && precedes(list_of(low), b, a)) {
              slots[low] = b;
              slots[high] = a;
            }
          }
          sync_block();
        }
      }
      for (int slot = threadIdx.x; slot < kSlots; slot += kThreads) {
        if (slots[slot].position >= 0) place(list_of(slot), start_of(slot), slot % kTile, slots[slot]);
      }
      sync_block();
    }
  }

  /// An entry's rank is its place in its own run, plus how many come before it in each of the others.
  __forceinline__ void merge_runs() const {
    i64 span = kTile;
    for (int earlier = 1; earlier < pass; ++earlier) span *= kWays;
    const i64 runs = quotient(args.length + span - 1, span);
    const i64 longest = fn::min<i64>(span, args.keep);
    const auto size_of = [&](i64 run) {
      return int(fn::min(longest, fn::max<i64>(args.length - run * span, 0)));
    };

    for_each_item(args.lists * runs * longest, [&](i64 item) {
      const i64 list = quotient(item, runs * longest);
      const i64 own = rest(quotient(item, longest), runs);
      int rank = int(rest(item, longest));
      if (rank >= size_of(own)) return;
      const Entry* const entries = runs_after(args, pass - 1, list);
      const Entry entry = entries[own * span + rank];
      const i64 first = own / kWays * kWays;
      for (i64 other = first; other < first + kWays && rank < args.keep; ++other) {
        int low = 0;
        for (int high = other == own ? 0 : size_of(other); low < high;) {
          const int middle = low + (high - low) / 2;
          if (precedes(list, entries[other * span + middle], entry)) {
            low = middle + 1;
          } else {
            high = middle;
          }
        }
        rank += low;
      }
      place(list, first * span, rank, entry);
    });
  }

  const Arguments& args;
  Order order;
  int pass;
};
