// Hopper's instructions: barriers in shared memory, the copy engine (TMA), clusters and `wgmma`. Like
// intrinsics.cuh, this has a twin for the host.
#pragma once

#include "intrinsics.cuh"

/// True in one lane of the warp, all of which must ask. Unlike a test of the lane's number, it tells the
/// compiler that one thread runs what follows.
__forceinline__ bool is_elected() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// A barrier's phase ends when all its arrivals are in and all the bytes that it expects have landed.

__forceinline__ void init_barrier(Barrier& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals)
               : "memory");
}

/// Makes new barriers visible to the copy engine and the cluster, from the next synchronisation on.
__forceinline__ void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

__forceinline__ void arrive(Barrier& barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(&barrier)) : "memory");
}

__forceinline__ void arrive_expecting(Barrier& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
               "r"(bytes)
               : "memory");
}

/// Waits for the end of the phase with this parity. A new barrier counts parity 1 as over.
__forceinline__ void wait(Barrier& barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; RETRY: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra RETRY; "
      "}" ::"r"(shared_address(&barrier)),
      "r"(parity)
      : "memory");
}

// The copy engine. Each copy reports its bytes to `barrier`. Coordinates go innermost first.

__forceinline__ void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

__forceinline__ void prefetch_to_l2(const void* global, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
}

__forceinline__ void copy_bulk(void* shared, const void* global, int bytes, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(shared)),
      "l"(global), "r"(bytes), "r"(shared_address(&barrier))
      : "memory");
}

__forceinline__ void copy_box(void* shared, const TensorMap& map, int c0, int c1, int c2, int c3,
                              Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(shared)),
      "l"(&map), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(shared_address(&barrier))
      : "memory");
}

/// One tap's input for a run of output pixels, the first of which has its window's corner at (x, y).
__forceinline__ void copy_patches(void* shared, const TensorMap& map, int channel, int x, int y, int image,
                                  u16 tap_x, u16 tap_y, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(shared_address(shared)),
      "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "r"(shared_address(&barrier)), "h"(tap_x),
      "h"(tap_y)
      : "memory");
}

// Clusters.

__forceinline__ void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__forceinline__ void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Writes to the same place in another block's shared memory, and reports the bytes to that block's
/// `barrier`.
__forceinline__ void send(int block, Words<4>& place, const Words<4>& value, Barrier& barrier) {
  asm volatile(
      "{ .reg .b32 to, done; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 done, %1, %2;"
      " st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [done]; "
      "}" ::"r"(shared_address(&place)),
      "r"(shared_address(&barrier)), "r"(block), "r"(value.at[0]), "r"(value.at[1]), "r"(value.at[2]),
      "r"(value.at[3])
      : "memory");
}

// Tensor cores, four warps at a time.

template <int kRegisters>
__forceinline__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__forceinline__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// Keeps the compiler from moving uses of `sums` across this point, since `wgmma` writes them behind its
/// back.
template <int kCount>
__forceinline__ void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int kCount>
__forceinline__ void pin(i32 (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(sums[i])::"memory");
}

template <int kCount>
__forceinline__ void pin(u32 (&words)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(words[i])::"memory");
}

__forceinline__ void begin_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__forceinline__ void commit_wgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
__forceinline__ void wait_for_wgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Adds the product of 64 rows and N columns, each 32 bytes deep and given by descriptors, to the N / 2 sums
/// of each thread. The instruction names every register, so the launcher spells out the two macros for its N
/// and its types. Unless `kAdds`, the product replaces the sums.
template <class Left, class Right, bool kAdds = true, class Sum, int kCount>
__forceinline__ void wgmma(Sum (&sums)[kCount], u64 a, u64 b) {
  asm volatile(WGMMA_INSTRUCTION : WGMMA_SUMS(sums) : "l"(a), "l"(b), "n"(int{kAdds}));
}

#ifdef WGMMA_BY_ROWS_INSTRUCTION
/// Adds the product of 64x16 halves in registers, laid out as for `mma_16x8`, and of 16 rows of N.
template <int kCount>
__forceinline__ void wgmma_by_rows(float (&sums)[kCount], const Words<4>& a, u64 b) {
  asm volatile(WGMMA_BY_ROWS_INSTRUCTION
               : WGMMA_BY_ROWS_SUMS(sums)
               : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b));
}
#endif
