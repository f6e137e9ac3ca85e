#include "cpu/x86.h"

#if defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/environment.h"
#include "cpu/kernel.h"

namespace camshaft::cpu::x86 {
namespace {

struct FeatureBits {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

FeatureBits extended_features(unsigned page) {
  FeatureBits bits;
  __get_cpuid_count(7, page, &bits.eax, &bits.ebx, &bits.ecx, &bits.edx);
  return bits;
}

bool enable_amx() {
  constexpr unsigned tiles_and_int8 = 3U << 24;
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int tile_data = 18;
  if (environment("CAMSHAFT_AMX") == "0") return false;
  return (extended_features(0).edx & tiles_and_int8) == tiles_and_int8 &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

/// Each of the eight tile registers holds a square of this many words a side.
constexpr int64_t tile_side = 16;

void configure_tiles() {
  struct alignas(cache_line) Configuration {
    std::array<uint8_t, 16> palette = {1};
    std::array<uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration squares;
  asm volatile("ldtilecfg %0" : : "m"(squares));
}

void release_tiles() { asm volatile("tilerelease"); }

template <int kTile>
void load_tile(const simd::Word* first, int64_t step) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(first), "r"(step), "i"(kTile) : "memory");
}

template <int kTile>
void store_tile(simd::Word* first, int64_t step) {  // NOLINT(readability-non-const-parameter)
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(first), "r"(step), "i"(kTile) : "memory");
}

/// Tiles 0 to 3 hold a square of sums, 4 and 5 the factors of its rows, and 6 and 7 those of its columns.
template <int kRow, int kColumn>
struct Quadrant {
  static constexpr int tile = 2 * kRow + kColumn;

  static void start(const simd::TileProduct& product) {
    const auto* const first = static_cast<const simd::Word*>(product.start);
    load_tile<tile>(first + (kRow * product.start_step + kColumn) * tile_side, product.start_step);
  }
  static void add(const simd::Word* rows, int64_t row_step, const simd::Word* weights, int64_t width) {
    if constexpr (kColumn == 0) load_tile<4 + kRow>(rows + kRow * tile_side * row_step, row_step);
    if constexpr (kRow == 0) load_tile<6 + kColumn>(weights + kColumn * tile_side, width);
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(tile), "i"(4 + kRow), "i"(6 + kColumn));
  }
  static void finish(const simd::TileProduct& product) {
    auto* const first = static_cast<simd::Word*>(product.sums);
    store_tile<tile>(first + (kRow * product.sum_step + kColumn) * tile_side, product.sum_step);
  }
};

template <class... Quadrants>
void multiply_quadrants(const simd::TileProduct& product) {
  const auto* const rows = static_cast<const simd::Word*>(product.rows[0]);
  const int64_t row_step = static_cast<const simd::Word*>(product.rows[1]) - rows;
  const auto* const weights = static_cast<const simd::Word*>(product.weights);
  const auto* const upcoming = static_cast<const std::byte*>(product.upcoming);
  const int64_t depth = product.depth;
  const int64_t width = product.width;
  (Quadrants::start(product), ...);
  for (int64_t k = 0; k < depth; k += tile_side) {
    (Quadrants::add(rows + k, row_step, weights + k * width, width), ...);
#pragma GCC unroll 16
    for (int64_t line = 0; line < tile_side; ++line)
      __builtin_prefetch(upcoming + (k + line) * cache_line, 0, 2);
  }
  (Quadrants::finish(product), ...);
}

constexpr auto amx_tiles = std::to_array<simd::TileKernel>(
    {{16, 16, multiply_quadrants<Quadrant<0, 0>>},
     {32, 16, multiply_quadrants<Quadrant<0, 0>, Quadrant<1, 0>>},
     {16, 32, multiply_quadrants<Quadrant<0, 0>, Quadrant<0, 1>>},
     {32, 32, multiply_quadrants<Quadrant<0, 0>, Quadrant<0, 1>, Quadrant<1, 0>, Quadrant<1, 1>>}});

}  // namespace

bool has_vnni(int64_t lanes) {
  static const bool in_avx512 = (extended_features(0).ecx & bit_AVX512VNNI) != 0;
  static const bool in_avx2 = (extended_features(1).eax & bit_AVXVNNI) != 0;
  return (lanes == 16 && in_avx512) || (lanes == 8 && in_avx2);
}

const simd::Multiplier* amx() {
  static const bool enabled = enable_amx();
  static constexpr simd::Multiplier multiplier = {.name = "amx",
                                                  .factor = DType::u8,
                                                  .lanes = tile_side,
                                                  .tiles = amx_tiles,
                                                  .cycles_per_vector = 0.15,
                                                  .depth_multiple = tile_side,
                                                  .enter = configure_tiles,
                                                  .leave = release_tiles};
  return enabled ? &multiplier : nullptr;
}

}  // namespace camshaft::cpu::x86
#else
namespace camshaft::cpu::x86 {

bool has_vnni(int64_t /*lanes*/) { return false; }
const simd::Multiplier* amx() { return nullptr; }

}  // namespace camshaft::cpu::x86
#endif
