// What the attention kernels share: a warp's queries go through the keys a tile at a time, with their scores
// in registers. There those become the weights for the second product, and the sums so far are scaled down
// whenever a row's peak rises.
#pragma once

constexpr int kWarpQueries = 16 * kSlabs;
constexpr int kTileQueries = kThreads / kWarp * kWarpQueries;
constexpr int kSpan = ceil_div(kColumns, 16) * 16;
constexpr float kLog2E = 0x1.715476p+0f;

/// Some queries of one head, and the tiles of keys that any of them can see.
struct Task {
  int batch;
  int first_query;
  int whole_steps;
  bool has_rest;  // Whether the last keys, which fill no tile, follow.

  __forceinline__ Task(const Arguments& args, u32 number) {
    const u32 tiles = larger(ceil_div(args.queries, kTileQueries), 1);
    batch = number / tiles;
    first_query = number % tiles * kTileQueries;
    const int seen = keys_seen(args, batch, smaller(first_query + kTileQueries, args.queries) - 1);
    whole_steps = smaller(ceil_div(seen, kTileKeys), args.keys / kTileKeys);
    has_rest = seen > whole_steps * kTileKeys;
  }

  __forceinline__ int steps() const { return whole_steps + has_rest; }
};

__forceinline__ float from_lane(float value, int mask) {
  return float_from_bits(shuffle_xor(bits_of(value), mask));
}

/// One warp's queries. A thread has two rows of each slab, and of those two neighbours in every eight
/// columns.
struct SoftmaxRows {
  using Scores = float[kSlabs][kTileKeys / 2];

  int batch;
  int first_query;
  int lane = threadIdx.x % kWarp;
  float sums[kSlabs][kSpan / 2] = {};
  float totals[kSlabs][2] = {};  // Of this thread's weights.
  float peaks[kSlabs][2];

  __forceinline__ SoftmaxRows(const Task& task, int warp)
      : batch(task.batch), first_query(task.first_query + warp * kWarpQueries) {
#pragma unroll
    for (auto& pair : peaks) pair[0] = pair[1] = hidden();
  }

  static __forceinline__ float hidden() { return float_from_bits(0xff800000); }
  __forceinline__ int query(int slab, int half) const {
    return first_query + slab * 16 + half * 8 + lane / 4;
  }

  /// Turns products into weights, for the keys from `first_key` on. If `kIsRest`, they are the last, and only
  /// the first `kRestKeys` of the tile are touched.
  template <bool kIsRest>
  __forceinline__ void weigh(const Arguments& args, Scores& scores, int first_key) {
    constexpr int kKeys = kIsRest ? kRestKeys : kTileKeys;
    const auto exists = [&](int key) { return !kIsRest || key < args.keys % kTileKeys; };
#pragma unroll
    for (int row = 0; row < 2 * kSlabs; ++row) {
      float* const own = &scores[row / 2][row % 2 * 2];
      const int place = smaller(query(row / 2, row % 2), args.queries - 1);
#pragma unroll
      for (int block = 0; block < kKeys / 8; ++block) {
        const int key = block * 8 + lane % 4 * 2;
        if (exists(key)) score_pair(args, batch, place, u32(first_key + key) / 2, own + block * 4);
        if (!exists(key)) own[block * 4] = hidden();
        if (!exists(key + 1)) own[block * 4 + 1] = hidden();
      }
      weigh_row<kKeys>(own, row / 2, row % 2);
    }
  }

  /// The weights of 16 keys, as a tensor core takes its left factor.
  static __forceinline__ Words<4> fragment(const Scores& weights, int slab, int key) {
    Words<4> halves;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      halves.at[i] = pack_halves(weights[slab][key / 2 + 2 * i], weights[slab][key / 2 + 2 * i + 1]);
    return halves;
  }

  __forceinline__ void finish(const Arguments& args) const {
#pragma unroll
    for (int row = 0; row < 2 * kSlabs; ++row) {
      float total = totals[row / 2][row % 2];
      total += from_lane(total, 1);
      total += from_lane(total, 2);
      const bool is_zero =
          args.keys == 0 || (kZeroesHidden && total == 0) || (kZeroesUndefined && !(total > 0));
      const float scale = quick_reciprocal(total);
      const int place = query(row / 2, row % 2);
#pragma unroll
      for (int first = 0; first < kSpan; first += 16) {
        // Neighbouring threads swap pairs, so that each has four columns in a row.
        const float* const own = &sums[row / 2][first / 2 + row % 2 * 2];
        const bool is_odd = lane % 2 != 0;
        float values[kLanes];
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const float other = from_lane(is_odd ? own[i] : own[4 + i], 1);
          values[i] = is_zero ? 0 : (is_odd ? other : own[i]) * scale;
          values[2 + i] = is_zero ? 0 : (is_odd ? own[4 + i] : other) * scale;
        }
        const int column = first + lane % 2 * 8 + lane / 2 % 2 * 4;
        if (place < args.queries && (kColumns == kSpan || column < kColumns))
          Epilogue::finish(args, batch, place, column, Epilogue::fetch(args, batch, place, column), values);
      }
    }
  }

 private:
  /// The weights are relative to the row's peak so far. A NaN spoils the total.
  template <int kKeys>
  __forceinline__ void weigh_row(float* own, int slab, int half) {
    const auto at = [](int i) { return i / 2 * 4 + i % 2; };
    float peak = peaks[slab][half];
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) peak = max_keeping_nan(peak, own[at(i)]);
    peak = max_keeping_nan(peak, from_lane(peak, 1));
    peak = max_keeping_nan(peak, from_lane(peak, 2));
    // Subtracting comes first, since a mask may be so large that scaling it would overflow.
    const float base = peak == hidden() ? 0 : peak;
    const float decay = quick_exp2((peaks[slab][half] - base) * kLog2E);
    peaks[slab][half] = peak;
    float total = totals[slab][half] * decay;
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) total += own[at(i)] = quick_exp2((own[at(i)] - base) * kLog2E);
    totals[slab][half] = total;
#pragma unroll
    for (int i = 0; i < kSpan / 4; ++i) sums[slab][half * 2 + at(i)] *= decay;
  }
};
