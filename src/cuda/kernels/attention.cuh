// Attention on the tensor cores of any GPU since Turing. A block takes some queries of one head, and all its
// threads copy the keys and values through a ring of stages. Each warp keeps the scores of its queries in
// registers, where they become the weights for the second product; the sums so far are scaled down whenever a
// row's peak rises.

constexpr int kWarpQueries = 16 * kSlabs;
constexpr int kTileQueries = kThreads / kWarp * kWarpQueries;
constexpr float kLog2E = 0x1.715476p+0f;

template <int kRows, int kHalves>
struct Rows {
  static constexpr int kPadded = ceil_div(kHalves, 16) * 16;
  // An odd number of 16 bytes from row to row keeps `load_matrices` free of bank conflicts.
  f16 at[kRows][kPadded + 8];

  /// Starts copying `count` rows, at least one, and fills the rest with zeros.
  __forceinline__ void load(const f16* from, Offset stride, int count) {
    constexpr int kChunks = kPadded / 8;
#pragma unroll
    for (int pass = 0; pass < ceil_div(kRows * kChunks, kThreads); ++pass) {
      const int row = (pass * kThreads + threadIdx.x) / kChunks;
      const int column = (pass * kThreads + threadIdx.x) % kChunks * 8;
      if (kRows * kChunks % kThreads != 0 && row >= kRows) break;
      const int halves = row < count ? larger(smaller(kHalves - column, 8), 0) : 0;
      copy_async(&at[row][column], halves > 0 ? from + (row * stride + column) : from, halves * sizeof(f16));
    }
  }
};

using Queries = Rows<kTileQueries, kWidth>;
struct Stage {
  Rows<kTileKeys, kWidth> keys;
  Rows<kTileKeys, kColumns> values;
};
struct Shared {
  Queries queries;
  Stage stages[kStages];
};
static_assert(sizeof(Shared) <= kSharedBytes);

constexpr int kSpan = Rows<kTileKeys, kColumns>::kPadded;

__forceinline__ float from_lane(float value, int mask) {
  return float_from_bits(shuffle_xor(bits_of(value), mask));
}

/// One warp's queries. A thread has two rows of each slab, and of those two neighbours in every eight
/// columns.
struct Warp {
  int batch;
  int first_query;
  int lane = threadIdx.x % kWarp;
  float sums[kSlabs][kSpan / 2] = {};
  float totals[kSlabs][2] = {};  // Of this thread's weights.
  float peaks[kSlabs][2];

  __forceinline__ Warp(int head, int first) : batch(head), first_query(first) {
#pragma unroll
    for (auto& pair : peaks) pair[0] = pair[1] = hidden();
  }

  static __forceinline__ float hidden() { return float_from_bits(0xff800000); }
  __forceinline__ int query(int slab, int half) const {
    return first_query + slab * 16 + half * 8 + lane / 4;
  }

  /// Takes in the `count` keys from `first_key` on, which fill the tile unless `kRagged`.
  template <bool kRagged>
  __forceinline__ void attend(const Arguments& args, const Shared& shared, const Stage& stage, int first_key,
                              int count) {
    const auto exists = [&](int key) { return !kRagged || key < count; };
    float scores[kSlabs][kTileKeys / 2] = {};
#pragma unroll
    for (int depth = 0; depth < Queries::kPadded; depth += 16) {
      Words<4> a[kSlabs];
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        const int row = threadIdx.x / kWarp * kWarpQueries + slab * 16 + lane % 16;
        a[slab] = load_matrices(&shared.queries.at[row][depth + lane / 16 * 8]);
      }
#pragma unroll
      for (int key = 0; key < kTileKeys && exists(key); key += 16) {
        const Words<4> b =
            load_matrices(&stage.keys.at[key + lane % 8 + lane / 16 * 8][depth + lane / 8 % 2 * 8]);
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) multiply(&scores[slab][key / 2], a[slab], b);
      }
    }

#pragma unroll
    for (int row = 0; row < 2 * kSlabs; ++row) {
      float* const own = &scores[row / 2][row % 2 * 2];
      const int place = smaller(query(row / 2, row % 2), args.queries - 1);
#pragma unroll
      for (int block = 0; block < kTileKeys / 8; ++block) {
        const int key = block * 8 + lane % 4 * 2;
        if (exists(key)) score_pair(args, batch, place, u32(first_key + key) / 2, own + block * 4);
        if (!exists(key)) own[block * 4] = hidden();
        if (!exists(key + 1)) own[block * 4 + 1] = hidden();
      }
      weigh(own, row / 2, row % 2);
    }

#pragma unroll
    for (int key = 0; key < kTileKeys && exists(key); key += 16) {
      Words<4> a[kSlabs];
#pragma unroll
      for (int i = 0; i < 4 * kSlabs; ++i) {
        const float* const pair = &scores[i / 4][key / 2 + i % 4 * 2];
        a[i / 4].at[i % 4] = pack_halves(pair[0], pair[1]);
      }
#pragma unroll
      for (int column = 0; column < kSpan; column += 16) {
        const Words<4> b =
            load_matrices_transposed(&stage.values.at[key + lane % 16][column + lane / 16 * 8]);
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) multiply(&sums[slab][column / 2], a[slab], b);
      }
    }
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
  static __forceinline__ void multiply(float* eight, const Words<4>& a, const Words<4>& b) {
    mma_16x8<f16, f16>(eight, a, b.at[0], b.at[1]);
    mma_16x8<f16, f16>(eight + 4, a, b.at[2], b.at[3]);
  }

  /// Turns one row's scores into weights that are relative to its peak so far. A NaN spoils the total.
  __forceinline__ void weigh(float* own, int slab, int half) {
    const auto at = [](int i) { return i / 2 * 4 + i % 2; };
    float peak = peaks[slab][half];
#pragma unroll
    for (int i = 0; i < kTileKeys / 4; ++i) peak = max_keeping_nan(peak, own[at(i)]);
    peak = max_keeping_nan(peak, from_lane(peak, 1));
    peak = max_keeping_nan(peak, from_lane(peak, 2));
    // Subtracting comes first, since a mask may be so large that scaling it would overflow.
    const float base = peak == hidden() ? 0 : peak;
    const float decay = quick_exp2((peaks[slab][half] - base) * kLog2E);
    peaks[slab][half] = peak;
    float total = totals[slab][half] * decay;
#pragma unroll
    for (int i = 0; i < kTileKeys / 4; ++i) total += own[at(i)] = quick_exp2((own[at(i)] - base) * kLog2E);
    totals[slab][half] = total;
#pragma unroll
    for (int i = 0; i < kSpan / 4; ++i) sums[slab][half * 2 + at(i)] *= decay;
  }
};

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    attention(const __grid_constant__ Arguments args) {
  let_next_kernel_start();
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
  const int tiles = larger(ceil_div(args.queries, kTileQueries), 1);
  const int batch = blockIdx.x / tiles;
  const int first_query = blockIdx.x % tiles * kTileQueries;
  const auto load = [&](int step) {
    if (const int key = step * kTileKeys; key < args.keys) {
      Stage& stage = shared.stages[step % kStages];
      stage.keys.load(k_of(args, batch) + key * args.k_stride, args.k_stride, args.keys - key);
      stage.values.load(v_of(args, batch) + key * args.v_stride, args.v_stride, args.keys - key);
    }
    commit_copies();
  };

  Warp warp(batch, first_query + threadIdx.x / kWarp * kWarpQueries);
  const bool has_queries = warp.first_query < args.queries;
  wait_for_earlier_kernels();
  shared.queries.load(q_of(args, batch) + first_query * args.q_stride, args.q_stride,
                      args.queries - first_query);
#pragma unroll
  for (int step = 0; step < kStages - 1; ++step) load(step);

  const int whole_steps = args.keys / kTileKeys;
#pragma unroll 1
  for (int step = 0; step < whole_steps; ++step) {
    wait_for_copies<kStages - 2>();
    sync_block();  // This step's stage is whole, and nobody reads the last one any more.
    load(step + kStages - 1);
    if (has_queries)
      warp.attend<false>(args, shared, shared.stages[step % kStages], step * kTileKeys, kTileKeys);
  }
  wait_for_copies<0>();
  if (const int rest = args.keys % kTileKeys; rest > 0) {
    sync_block();
    if (has_queries)
      warp.attend<true>(args, shared, shared.stages[whole_steps % kStages], args.keys - rest, rest);
  }
  if (has_queries) warp.finish(args);
}
