// The threads that share one reduction: `kSize` of them, `kStride` apart in a block of `kThreads`. All three
// are powers of two. With several `kParts`, a team has so many more in the neighbouring blocks.
#pragma once

#include "elements.cuh"

template <int kThreads, int kSize, int kStride, int kParts = 1>
struct Team {
  static constexpr int kPerBlock = kThreads / kSize;

  static __forceinline__ int part() { return blockIdx.x % kParts; }
  static __forceinline__ u32 block() { return blockIdx.x / kParts; }
  static __forceinline__ int member() { return part() * kSize + member_here(); }
  static __forceinline__ int number() {
    return threadIdx.x / (kStride * kSize) * kStride + threadIdx.x % kStride;
  }

  /// Gives every member in this block their totals. With one total, the lanes are joined as well. The whole
  /// block must call this.
  template <class T, int kLanes, int kTotals, class Combine>
  static __forceinline__ void reduce(const T (&partial)[kLanes], T (&totals)[kTotals], Combine combine) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane)
      totals[lane % kTotals] =
          lane < kTotals ? partial[lane] : combine(totals[lane % kTotals], partial[lane]);
#pragma unroll
    for (int distance = kStride; distance < smaller(kStride * kSize, kWarp); distance *= 2) {
#pragma unroll
      for (T& total : totals) total = combine(total, from_neighbour(total, distance));
    }
    if constexpr (kSize > 1 && kStride * kSize > kWarp) reduce_across_warps(totals, combine);
  }

  /// Keeps this block's totals for the next pass.
  template <class T, int kTotals>
  static __forceinline__ void leave_share(T* shares, const T (&totals)[kTotals]) {
#pragma unroll
    for (int i = 0; i < kTotals && member_here() == 0; ++i)
      shares[share_of(part()) * kTotals + i] = totals[i];
  }

  /// Gives every member the totals of all the parts.
  template <class T, int kTotals, class Combine>
  static __forceinline__ void gather_shares(const T* shares, T identity, T (&totals)[kTotals],
                                            Combine combine) {
    T partial[kTotals];
#pragma unroll
    for (T& value : partial) value = identity;
    for (int from = member_here(); from < kParts; from += kSize) {
#pragma unroll
      for (int i = 0; i < kTotals; ++i)
        partial[i] = combine(partial[i], shares[share_of(from) * kTotals + i]);
    }
    reduce(partial, totals, combine);
  }

 private:
  static __forceinline__ int member_here() { return threadIdx.x / kStride % kSize; }
  static __forceinline__ i64 share_of(int part) {
    return (i64{block()} * kParts + part) * kPerBlock + number();
  }

  template <class T>
  static __forceinline__ T from_neighbour(T value, int distance) {
    Run<T, 1> bits = {};
    bits.put(0, value);
#pragma unroll
    for (u32& word : bits.words) word = shuffle_xor(word, distance);
    return bits[0];
  }

  template <class T, int kTotals, class Combine>
  static __forceinline__ void reduce_across_warps(T (&totals)[kTotals], Combine combine) {
    constexpr int kStep = larger(kStride, kWarp);
    auto* const shared = reinterpret_cast<T(*)[kThreads]>(shared_memory());
    const int first = threadIdx.x / (kStride * kSize) * (kStride * kSize) + threadIdx.x % kStride;
#pragma unroll
    for (int i = 0; i < kTotals; ++i) shared[i][threadIdx.x] = totals[i];
    sync_block();
    // The members within a warp share out the reading, as far as there are warps to read.
    constexpr int kWarps = kStride * kSize / kStep;
    constexpr int kReaders = smaller(kStep / kStride, kWarps);
    const int own = first + member_here() % kReaders * (kStep + kStride);
#pragma unroll
    for (int i = 0; i < kTotals; ++i) {
      totals[i] = shared[i][own];
#pragma unroll
      for (int warp = kReaders; warp < kWarps; warp += kReaders)
        totals[i] = combine(totals[i], shared[i][own + warp * kStep]);
#pragma unroll
      for (int distance = kStride; distance < kStride * kReaders; distance *= 2)
        totals[i] = combine(totals[i], from_neighbour(totals[i], distance));
    }
    sync_block();
  }
};
