// A ring of `kStages` tiles in shared memory, which the copy engine fills and groups of four warps multiply.
#pragma once

#include "intrinsics_sm90.cuh"

constexpr int kGroupThreads = 4 * kWarp;

/// A place in the ring. It steps without dividing, since small tiles are limited by how fast one thread
/// issues.
struct Cursor {
  u32 stage = 0;
  u32 lap = 0;  // Only its parity.

  static __forceinline__ Cursor after(u32 steps) { return {steps % kStages, steps / kStages % 2}; }

  __forceinline__ void advance() {
    if (++stage < kStages) return;
    stage = 0;
    lap ^= 1;
  }
};

/// Tells `wgmma` about a tile whose rows are one swizzle wide. Where it reads along rows that go on in
/// another such tile, that lies `kBytesToNext` further on.
template <int kBytesInRow, int kBytesToNext = 16>
__forceinline__ u64 descriptor(const void* tile) {
  constexpr u64 kSwizzle = kBytesInRow == 128 ? 1 : kBytesInRow == 64 ? 2 : 3;
  constexpr u64 kEightRows = 8 * kBytesInRow / 16;
  return kSwizzle << 62 | kEightRows << 32 | kBytesToNext / 16 << 16 | (shared_address(tile) & 0x3ffff) >> 4;
}

__forceinline__ void release(Barrier& barrier) {
  if (threadIdx.x % kWarp == 0) arrive(barrier);
}
