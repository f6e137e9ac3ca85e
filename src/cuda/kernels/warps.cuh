// What the products with `mma.sync` share. Each warp multiplies its own part of the block's tile.
//
// The launcher provides `Left` and `Right`, the types of the factors. Only the instruction tells them apart.
#pragma once

#include "fragments.cuh"
#include "product.cuh"

constexpr int kWarpsN = kThreads / kWarp / kWarpsM;
constexpr int kSlabs = kTileM / kWarpsM / 16;
constexpr int kWarpColumns = kTileN / kWarpsN;
constexpr int kRowBytes = kTileK * sizeof(Left);

constexpr int kChunk = 16 / sizeof(Left);  // What a thread copies at once.

using Sums = Fragments<kSlabs, kWarpColumns>;

/// Packed weights were rounded beforehand.
template <bool kIsRounded>
__forceinline__ Words<4> load_fragments(const char* row) {
  Words<4> fragments = load_matrices(row);
  if constexpr (kSame<Left, f32> && !kIsRounded) {
#pragma unroll
    for (u32& word : fragments.at) word = round_to_tf32(word);
  }
  return fragments;
}

/// Adds the product of each slab and of this warp's columns, which start at `right`, for the 32 bytes of
/// depth from `byte` on. The slabs' fragments are `kApart` apart.
template <int kApart = 1>
__forceinline__ void multiply_slice(Sums& sums, const Words<4>* a, const char* right, int byte) {
  const int lane = threadIdx.x % kWarp;
  right += swizzled<kRowBytes>((lane % 8 + lane / 16 * 8) * kRowBytes + byte + lane / 8 % 2 * 16);
#pragma unroll
  for (int column = 0; column < kWarpColumns; column += 16) {
    const Words<4> b = load_fragments<kPacked>(right + column * kRowBytes);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      mma_16x8<Left, Right>(&sums.sums[slab][column / 2], a[slab * kApart], b.at[0], b.at[1]);
      mma_16x8<Left, Right>(&sums.sums[slab][column / 2 + 4], a[slab * kApart], b.at[2], b.at[3]);
    }
  }
}
