// The host's twin of src/cuda/kernels/intrinsics_sm90.cuh.
#pragma once

#include "intrinsics.cuh"

inline bool is_elected() { return threadIdx.x % kWarp == 0; }

static_assert(__CUDA_ARCH__ == 900, "these instructions need sm_90a");

inline void init_barrier(Barrier& barrier, int arrivals) { standin::init_barrier(&barrier, arrivals); }
inline void publish_barriers() {}
inline void arrive(Barrier& barrier) { standin::arrive(&barrier, 0); }
inline void arrive_expecting(Barrier& barrier, int bytes) { standin::arrive(&barrier, bytes); }
inline void wait(Barrier& barrier, int parity) { standin::wait(&barrier, parity); }

inline void prefetch_map(const TensorMap&) {}
inline void prefetch_to_l2(const void* global, int bytes) { standin::check_bulk(global, bytes); }

inline void copy_bulk(void* shared, const void* global, int bytes, Barrier& barrier) {
  standin::copy_bulk(shared, global, bytes, &barrier);
}

inline void copy_box(void* shared, const TensorMap& map, int c0, int c1, int c2, int c3, Barrier& barrier) {
  const int start[] = {c0, c1, c2, c3};
  standin::copy_box(shared, &map, start, &barrier);
}

inline void copy_patches(void* shared, const TensorMap& map, int channel, int x, int y, int image, u16 tap_x,
                         u16 tap_y, Barrier& barrier) {
  const int start[] = {channel, x, y, image};
  standin::copy_patches(shared, &map, start, tap_x, tap_y, &barrier);
}

using standin::arrive_in_cluster, standin::wait_for_cluster;

inline void send(int block, Words<4>& place, const Words<4>& value, Barrier& barrier) {
  standin::send(block, &place, &value, &barrier);
}

template <int kRegisters>
inline void claim_registers() {
  static_assert(kRegisters % 8 == 0 && kRegisters >= 24 && kRegisters <= 256);
  standin::sync_in_warpgroup();
}

template <int kRegisters>
inline void give_up_registers() {
  claim_registers<kRegisters>();
}

template <class Sum, int kCount>
inline void pin(Sum (&)[kCount]) {}

using standin::begin_wgmmas, standin::commit_wgmmas;

template <int kPending>
inline void wait_for_wgmmas() {
  standin::wait_for_wgmmas(kPending);
}

/// Both factors are K-major, whatever `WGMMA_INSTRUCTION` says.
template <class Left, class Right, bool kAdds = true, int kCount>
inline void wgmma(Either<kIsByte<Left>, i32, float> (&sums)[kCount], u64 a, u64 b) {
  static_assert(kCount % 4 == 0 && kCount <= 128);
  for (int i = 0; !kAdds && i < kCount; ++i) sums[i] = 0;
  standin::wgmma(sums, 2 * kCount, kFactor<Left>, a, kFactor<Right>, b);
}

template <int kCount>
inline void wgmma_by_rows(float (&sums)[kCount], const Words<4>& a, u64 b) {
  standin::wgmma_by_rows(sums, 2 * kCount, a.at, b);
}
