// A ring of tiles in shared memory, which the copy engine fills and groups of four warps multiply.
#pragma once

#include "intrinsics_sm90.cuh"

constexpr int kGroupThreads = 4 * kWarp;

/// A place in a ring. It steps without dividing, since small tiles are limited by how fast one thread issues.
template <int kSlots>
struct Cursor {
  u32 stage = 0;
  u32 lap = 0;  // Only its parity.

  static __forceinline__ Cursor after(u32 steps) { return {steps % kSlots, steps / kSlots % 2}; }

  __forceinline__ void advance() {
    if (++stage < kSlots) return;
    stage = 0;
    lap ^= 1;
  }
};

/// A ring's barriers. Unless it `kRefills`, no stage is filled twice, and nobody need say that one is empty.
template <int kSlots, bool kRefills = true>
struct Ring {
  Barrier full[kSlots];
  Barrier empty[kSlots];

  __forceinline__ void init(int feeders, int reading_warps) {
#pragma unroll
    for (int stage = 0; stage < kSlots; ++stage) {
      init_barrier(full[stage], feeders);
      if constexpr (kRefills) init_barrier(empty[stage], reading_warps);
    }
  }

  /// Waits until the cursor's stage is free, and announces `bytes` for it.
  __forceinline__ Barrier& claim(const Cursor<kSlots>& cursor, int bytes) {
    if constexpr (kRefills) wait(empty[cursor.stage], cursor.lap ^ 1);
    arrive_expecting(full[cursor.stage], bytes);
    return full[cursor.stage];
  }

  __forceinline__ void wait_until_full(const Cursor<kSlots>& cursor) { wait(full[cursor.stage], cursor.lap); }
};

/// Tells `wgmma` about a tile whose rows are one swizzle wide, and come in eights that are `kRowsApart`.
/// Where it reads along rows that go on in another such tile, that lies `kBytesToNext` further on.
template <int kBytesInRow, int kBytesToNext = 16, int kRowsApart = 8>
__forceinline__ u64 descriptor(const void* tile) {
  constexpr u64 kSwizzle = kBytesInRow == 128 ? 1 : kBytesInRow == 64 ? 2 : 3;
  constexpr u64 kToNextEight = kRowsApart * kBytesInRow / 16;
  return kSwizzle << 62 | kToNextEight << 32 | kBytesToNext / 16 << 16 |
         (shared_address(tile) & 0x3ffff) >> 4;
}

__forceinline__ void release(Barrier& barrier) {
  if (threadIdx.x % kWarp == 0) arrive(barrier);
}
