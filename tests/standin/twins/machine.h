// What a kernel that was compiled for the host may ask of the stand-in's library. Both sides include this
// file, so it uses no standard header. Each function acts for the running CUDA thread.
#pragma once

#pragma GCC visibility push(default)

namespace standin {

struct Coordinate {
  unsigned x;
};

extern Coordinate threadIdx, blockIdx, blockDim,
    gridDim;  // NOLINT(readability-identifier-naming): CUDA's names.

/// Every module exports one of these, as `standin_signature`.
struct Signature {
  unsigned long argument_bytes;
  void (*call)(void* entry, const void* arguments);
};

/// How a tensor core reads a factor.
enum class Factor { f16, bf16, tf32, e4m3, s8, u8 };

char* shared_memory();
unsigned shared_address(const void* pointer);
void sync_block();
void sync_warp();
unsigned shuffle(unsigned value, unsigned from_lane);
void wait_for_earlier_kernels();

float from_half(unsigned short bits);
unsigned short to_half(float value);
float from_e4m3(unsigned char code);
unsigned char to_finite_e4m3(float value);

void copy_async(void* shared, const void* global, int bytes);
void commit_copies();
void wait_for_copies(int pending);
void copy_at_once(void* shared, const void* global, int bytes);

void load_matrices(unsigned* four_words, const void* row, bool transposed);
void mma_16x8(void* sums, Factor left, const unsigned* a, Factor right, const unsigned* b);

void init_barrier(void* barrier, int arrivals);
void arrive(void* barrier, int expected_bytes);
void wait(void* barrier, int parity);

void check_bulk(const void* global, int bytes);
void copy_bulk(void* shared, const void* global, int bytes, void* barrier);
void copy_box(void* shared, const void* map, const int* start, void* barrier);
void copy_patches(void* shared, const void* map, const int* start, int tap_x, int tap_y, void* barrier);

void arrive_in_cluster();
void wait_for_cluster();
void send(int block, void* place, const void* sixteen_bytes, void* barrier);

void sync_in_warpgroup();
void begin_wgmmas();
void wgmma(void* sums, int columns, Factor left, unsigned long long a, Factor right, unsigned long long b);
/// Of halves, with the left factor in registers and the right one N-major.
void wgmma_by_rows(void* sums, int columns, const unsigned* a, unsigned long long b);
void commit_wgmmas();
void wait_for_wgmmas(int pending);

}  // namespace standin

#pragma GCC visibility pop
