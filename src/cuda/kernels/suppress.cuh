// Sorts each list by score; then a block walks it, `kRound` candidates at a time. All threads compare those
// with the boxes kept so far and with each other, which leaves one thread only bits to choose by.
#include "boxes.cuh"

struct ScoreOrder : StableOrder {
  __forceinline__ Key key(i64 list, int position) const { return score_key(args, list, position); }
};

constexpr int kRoundWords = kRound / 32;
constexpr int kHelpers = kThreads / kRound;  // The threads that work for one candidate.

struct Round {
  Box boxes[kRound];
  u32 hidden_by[kRoundWords][kRound];  // A bit for each earlier candidate of this round.
  bool is_out[kHelpers][kRound];
  bool is_alive[kRound];
  int ranks[kRound];  // Among the boxes kept, or -1.
  int kept;
};
static_assert(sizeof(Round) <= kSharedBytes);

__forceinline__ void choose(Round& round, int kept, int most) {
  u32 taken[kRoundWords] = {};
#pragma unroll
  for (int word = 0; word < kRoundWords; ++word) {
#pragma unroll 1
    for (int bit = 0; bit < 32; ++bit) {
      const int candidate = word * 32 + bit;
      u32 rivals = 0;
#pragma unroll
      for (int earlier = 0; earlier <= word; ++earlier)
        rivals |= round.hidden_by[earlier][candidate] & taken[earlier];
      const bool stays = round.is_alive[candidate] && rivals == 0 && kept < most;
      round.ranks[candidate] = stays ? kept++ : -1;
      taken[word] |= u32(stays) << bit;
    }
  }
  round.kept = kept;
}

__forceinline__ void suppress_list(const Arguments& args, i64 list) {
  Round& round = *reinterpret_cast<Round*>(shared_memory());
  const i64 set = quotient<i64>(list, args.per_set);
  const Entry* const sorted = ScoreOrder{{args}}.sorted(list);
  Box* const kept_boxes = reinterpret_cast<Box*>(args.kept) + list * args.most;
  const f32 threshold = threshold_at(args);
  const int candidate = threadIdx.x % kRound;
  const int helper = threadIdx.x / kRound;

  int kept = 0;
  for (i64 first = 0; first < args.length && kept < args.most && sorted[first].key != kLastKey;
       first += kRound) {
    const Entry entry = first + candidate < args.length ? sorted[first + candidate] : Entry{kLastKey, -1};
    bool is_out = entry.key == kLastKey;
    const auto field = [&](int k) { return is_out ? 0.0f : boxes_at(args, set, entry.position, k); };
    const Box box = {field(0), field(1), field(2), field(3), field(4)};
    for (int k = helper; k < kept && !is_out; k += kHelpers)
      is_out = overlap_beyond(box, kept_boxes[k], threshold);
    round.is_out[helper][candidate] = is_out;
    sync_block();

    for (int other = 0; other < kHelpers; ++other) is_out |= round.is_out[other][candidate];
    if (helper == 0) {
      round.boxes[candidate] = box;
      round.is_alive[candidate] = !is_out;
    }
    sync_block();

    for (int word = helper; word < kRoundWords; word += kHelpers) {
      u32 bits = 0;
      for (int earlier = word * 32; !is_out && earlier < smaller(word * 32 + 32, candidate); ++earlier)
        bits |= u32(round.is_alive[earlier] && overlap_beyond(box, round.boxes[earlier], threshold))
                << earlier % 32;
      round.hidden_by[word][candidate] = bits;
    }
    sync_block();

    if (threadIdx.x == 0) choose(round, kept, args.most);
    sync_block();

    if (const int rank = round.ranks[candidate]; helper == 0 && rank >= 0) {
      kept_boxes[rank] = box;
      out_at(args, set, rest<i64>(list, args.per_set), rank) = entry.position;
    }
    kept = round.kept;
    sync_block();
  }
  for (i64 rank = kept + threadIdx.x; rank < args.most; rank += kThreads)
    out_at(args, set, rest<i64>(list, args.per_set), rank) = -1;
}

extern "C" __global__ void __launch_bounds__(kThreads, 1) suppress(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  if (args.pass < args.sort_passes) {
    Sorter<ScoreOrder>(args, args.pass).run();
  } else {
    for (i64 list = blockIdx.x; list < args.lists; list += gridDim.x) suppress_list(args, list);
  }
}
