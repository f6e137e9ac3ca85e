// Suppression of lists that are too few to fill the device. After the sort, one pass compares every pair of
// boxes across the whole grid. That leaves the block that walks a list only bits to choose by.
#include "boxes.cuh"

constexpr int kWarps = kThreads / kWarp;

__forceinline__ Box* ranked_boxes(const Arguments& args, i64 list) {
  return reinterpret_cast<Box*>(args.ranked) + list * args.length;
}

/// Bit b tells whether the box of rank `word * 32 + b` comes before that of `rank`, and would hide it.
__forceinline__ u32& hidden_by(const Arguments& args, i64 list, int word, int rank) {
  return args.masks[(list * args.words + word) * args.length + rank];
}

struct BoxOrder : StableOrder {
  __forceinline__ Key key(i64 list, int position) const { return score_key(args, list, position); }

  __forceinline__ void finish(i64 list, int rank, Entry entry) const {
    StableOrder::finish(list, rank, entry);
    const auto field = [&](int k) {
      return boxes_at(args, quotient<i64>(list, args.per_set), entry.position, k);
    };
    ranked_boxes(args, list)[rank] = {field(0), field(1), field(2), field(3), field(4)};
  }
};

/// A warp holds the boxes of one word, and compares `kBatch` later ones with them.
__forceinline__ void compare_pairs(const Arguments& args) {
  const f32 threshold = threshold_at(args);
  const int lane = threadIdx.x % kWarp;
  const int last = args.length - 1;
  const int per_list = ceil_div(args.length, kBatch) * args.words;
  for_each_item(i64(args.lists) * per_list * kWarp, [&](i64 item) {
    const i64 list = quotient<i64>(item / kWarp, per_list);
    const int task = int(item / kWarp - list * per_list);
    const int word = rest(task, args.words);
    const int first = quotient(task, args.words) * kBatch;
    if (word * kWarp > first || BoxOrder{{args}}.sorted(list)[first].key == kLastKey) return;

    const Box* const boxes = ranked_boxes(args, list);
    const int earlier = word * kWarp + lane;
    const Box rival = boxes[smaller(earlier, last)];
    u32 own = 0;
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const bool overlaps = overlap_beyond(boxes[smaller(first + k, last)], rival, threshold);
      const u32 bits = warp_votes(overlaps && earlier < first + k);
      if (lane == k) own = bits;
    }
    if (lane < kBatch && first + lane <= last) hidden_by(args, list, word, first + lane) = own;
  });
}

/// The lanes that stay, of those that no earlier warp has hidden. Each trip settles at least one more.
__forceinline__ u32 choose_in_warp(bool is_free, u32 rivals) {
  u32 before = 0;
  u32 chosen = warp_votes(is_free);
  while (chosen != before) {
    before = chosen;
    chosen = warp_votes(is_free && (rivals & before) == 0);
  }
  return chosen;
}

/// A thread to a box. The warps take turns to choose.
__forceinline__ void walk_list(const Arguments& args, i64 list) {
  u32* const taken = reinterpret_cast<u32*>(shared_memory());
  const Entry* const sorted = BoxOrder{{args}}.sorted(list);
  const auto result = [&](int place) -> auto& {
    return out_at(args, quotient<i64>(list, args.per_set), rest<i64>(list, args.per_set), place);
  };
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;

  int kept = 0;
  for (int first = 0; first < args.length && kept < args.most && sorted[first].key != kLastKey;
       first += kThreads) {
    const int rank = first + threadIdx.x;
    const int first_word = first / kWarp;
    const Entry entry = rank < args.length ? sorted[rank] : Entry{kLastKey, -1};
    const bool has_score = entry.key != kLastKey;
    u32 rivals[kWarps];
#pragma unroll
    for (int turn = 0; turn < kWarps; ++turn)
      rivals[turn] = has_score && turn <= warp ? hidden_by(args, list, first_word + turn, rank) : 0;
    u32 hits = 0;
#pragma unroll 8
    for (int word = 0; word < (has_score ? first_word : 0); ++word)
      hits |= hidden_by(args, list, word, rank) & taken[word];

    int place = -1;
#pragma unroll
    for (int turn = 0; turn < kWarps; ++turn) {
      if (turn == warp) {
        const u32 chosen = choose_in_warp(has_score && hits == 0, rivals[turn]);
        if (lane == 0) taken[first_word + turn] = chosen;
        if ((chosen >> lane & 1) != 0) place = kept + count_bits(chosen & ((1u << lane) - 1));
      }
      sync_block();
      hits |= rivals[turn] & taken[first_word + turn];
      kept += count_bits(taken[first_word + turn]);
    }
    if (place >= 0 && place < args.most) result(place) = entry.position;
  }
  for (int place = kept + threadIdx.x; place < args.most; place += kThreads) result(place) = -1;
  sync_block();
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    suppress_pairs(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  if (args.pass < args.sort_passes) {
    Sorter<BoxOrder>(args, args.pass).run();
  } else if (args.pass == args.sort_passes) {
    compare_pairs(args);
  } else {
    for (i64 list = blockIdx.x; list < args.lists; list += gridDim.x) walk_list(args, list);
  }
}
