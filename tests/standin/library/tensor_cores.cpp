// The narrow floats, and the instructions that multiply matrices, with the fragment layouts of the PTX
// manual.
#include <bit>
#include <cmath>
#include <cstring>

#include "grid.h"
#include "tensor_map.h"

namespace standin {
namespace {

/// Moving the exponent and mantissa into place leaves a number that is too small by this, subnormals
/// included.
constexpr double half_bias = 0x1p112;

const auto half_values = [] {
  std::array<float, 1 << 16> values{};
  for (uint32_t bits = 0; bits < 0x8000; ++bits) {
    const auto finite = static_cast<float>(std::bit_cast<float>(bits << 13) * half_bias);
    values[bits] = bits >= 0x7c00 ? std::bit_cast<float>(bits << 13 | 0x7f800000) : finite;
    values[bits | 0x8000] = -values[bits];
  }
  return values;
}();

/// What one instruction takes of a row or a column.
using Slice = std::array<uint8_t, 32>;

template <class T>
T element_of(const Slice& slice, size_t k) {
  T value;
  std::memcpy(&value, &slice[k * sizeof(T)], sizeof(T));
  return value;
}

/// Floats hold every factor exactly, and the sum of 32 products of bytes.
float value_of(const Slice& slice, size_t k, Factor factor) {
  switch (factor) {
    case Factor::f16: return from_half(element_of<uint16_t>(slice, k));
    case Factor::bf16: return std::bit_cast<float>(uint32_t{element_of<uint16_t>(slice, k)} << 16);
    case Factor::tf32: return std::bit_cast<float>(element_of<uint32_t>(slice, k) & ~0x1fffU);
    case Factor::e4m3: return from_e4m3(slice[k]);
    case Factor::s8: return element_of<int8_t>(slice, k);
    default: return slice[k];
  }
}

size_t bytes_of(Factor factor) {
  if (factor == Factor::tf32) return 4;
  return factor == Factor::f16 || factor == Factor::bf16 ? 2 : 1;
}

/// The values of `count` rows or columns.
template <size_t count>
struct Fragment {
  Factor factor;
  size_t depth;
  std::array<std::array<float, count>, sizeof(Slice)> values;

  Fragment(const std::array<Slice, count>& slices, Factor type)
      : factor(type), depth(sizeof(Slice) / bytes_of(type)) {
    for (size_t k = 0; k < depth; ++k) {
      for (size_t i = 0; i < count; ++i) values[k][i] = value_of(slices[i], k, factor);
    }
  }
};

/// Adds four elements of the 16x8 product to the sums at `sums_of(lane)`, for each lane.
template <class SumsOf>
void add_product(const Fragment<16>& a, const Fragment<8>& b, SumsOf sums_of) {
  const bool integers = a.factor == Factor::s8 || a.factor == Factor::u8;
  for (unsigned row = 0; row < 16; ++row) {
    std::array<float, 8> product{};
    for (size_t k = 0; k < a.depth; ++k) {
#pragma omp simd
      for (unsigned column = 0; column < 8; ++column)
        product[column] += a.values[k][row] * b.values[k][column];
    }
    for (unsigned column = 0; column < 8; ++column) {
      void* const sums = sums_of(row % 8 * 4 + column / 2);
      const unsigned i = row / 8 * 2 + column % 2;
      if (integers) {
        static_cast<uint32_t*>(sums)[i] += static_cast<int32_t>(product[column]);
      } else {
        static_cast<float*>(sums)[i] += product[column];
      }
    }
  }
}

struct LoadOperands {
  unsigned* words;
  const char* row;
  bool transposed;
};

void execute_ldmatrix(const Lanes& lanes) {
  const auto of_lane = [&](size_t lane) { return static_cast<LoadOperands*>(lanes[lane]); };
  for (size_t lane = 0; lane < warp_size; ++lane) {
    for (size_t half = 0; half < 8; ++half) {
      size_t row = lane / 4;
      size_t column = lane % 4 * 2 + half % 2;
      if (of_lane(lane)->transposed) std::swap(row, column);
      std::memcpy(reinterpret_cast<char*>(of_lane(lane)->words) + 2 * half,
                  of_lane(half / 2 * 8 + row)->row + 2 * column, 2);
    }
  }
}

struct MmaOperands {
  void* sums;
  Factor left;
  const unsigned* a;
  Factor right;
  const unsigned* b;
};

/// The left factor, from the four registers that `words_of(lane)` gives.
template <class WordsOf>
std::array<Slice, 16> gather_rows(WordsOf words_of) {
  std::array<Slice, 16> rows;
  for (size_t lane = 0; lane < warp_size; ++lane) {
    for (size_t i = 0; i < 4; ++i)
      std::memcpy(&rows[lane / 4 + i % 2 * 8][lane % 4 * 4 + i / 2 * 16], words_of(lane) + i, 4);
  }
  return rows;
}

void execute_mma(const Lanes& lanes) {
  const auto of_lane = [&](size_t lane) { return *static_cast<MmaOperands*>(lanes[lane]); };
  const std::array<Slice, 16> rows = gather_rows([&](size_t lane) { return of_lane(lane).a; });
  std::array<Slice, 8> columns;
  for (size_t lane = 0; lane < warp_size; ++lane) {
    const size_t byte = lane % 4 * 4;
    for (size_t i = 0; i < 2; ++i) std::memcpy(&columns[lane / 4][byte + i * 16], of_lane(lane).b + i, 4);
  }
  add_product({rows, of_lane(0).left}, {columns, of_lane(0).right},
              [&](size_t lane) { return of_lane(lane).sums; });
}

/// A matrix in shared memory, as a `wgmma` descriptor gives it.
class SharedMatrix {
 public:
  explicit SharedMatrix(uint64_t descriptor)
      : start_(field(descriptor, 0)),
        leading_(field(descriptor, 16)),
        stride_(field(descriptor, 32)),
        width_(std::array{16U, 128U, 64U, 32U}[descriptor >> 62]) {
    trap_unless((descriptor & 0x3fffc000c000c000) == 0, "a wgmma descriptor has a base offset or stray bits");
  }

  template <size_t count>
  [[nodiscard]] std::array<Slice, count> rows(size_t first) const {
    const Block& block = *this_thread().block;
    std::array<Slice, count> slices;
    for (size_t i = 0; i < 2 * count; ++i) {
      const size_t number = first + i / 2;
      const size_t chunk = i % 2;
      const unsigned address =
          start_ + number / 8 * stride_ + number % 8 * width_ + chunk * (width_ == 16 ? leading_ : 16);
      const unsigned offset = swizzle(address, width_) - Block::first_address;
      trap_unless(size_t{offset} + 16 <= block.shared_bytes, "a wgmma reads outside shared memory");
      std::memcpy(&slices[i / 2][16 * chunk], block.shared + offset, 16);
    }
    return slices;
  }

  /// Eight columns of a matrix of halves that is N-major.
  [[nodiscard]] std::array<Slice, 8> columns(size_t first) const {
    SharedMatrix moved = *this;
    moved.start_ += 2 * first / width_ * leading_ + 2 * first % width_ / sizeof(Slice) * sizeof(Slice);
    const std::array<Slice, 16> by_depth = moved.rows<16>(0);
    std::array<Slice, 8> slices;
    for (size_t k = 0; k < by_depth.size(); ++k) {
      for (size_t i = 0; i < slices.size(); ++i)
        std::memcpy(&slices[i][2 * k], &by_depth[k][2 * (first % 16 + i)], 2);
    }
    return slices;
  }

 private:
  static unsigned field(uint64_t descriptor, int first_bit) {
    return (descriptor >> first_bit & 0x3fff) << 4;
  }

  unsigned start_;
  unsigned leading_;
  unsigned stride_;
  unsigned width_;
};

struct WaitOperands {
  const AsyncProduct* products;
  size_t due;
};

/// Computes this warp's 16 rows of the `nth` product that is due.
void execute_wgmma(const Lanes& lanes, size_t nth) {
  const auto of_lane = [&](unsigned lane) { return static_cast<WaitOperands*>(lanes[lane])->products[nth]; };
  const AsyncProduct first = of_lane(0);
  for (unsigned lane = 1; lane < warp_size; ++lane) {
    const AsyncProduct other = of_lane(lane);
    trap_unless(other.a == first.a && other.b == first.b && other.columns == first.columns,
                "the lanes of its warp gave a wgmma different descriptors");
  }
  const bool is_by_rows = first.left_words != nullptr;
  const Fragment<16> a(is_by_rows ? gather_rows([&](size_t lane) { return of_lane(lane).left_words; })
                                  : SharedMatrix(first.a).rows<16>(threadIdx.x / warp_size % 4 * size_t{16}),
                       first.left);
  const SharedMatrix right(first.b);
  for (int start = 0; start < first.columns; start += 8) {
    add_product(a, {is_by_rows ? right.columns(start) : right.rows<8>(start), first.right},
                [&](unsigned lane) { return static_cast<uint32_t*>(of_lane(lane).sums) + start / 2; });
  }
}

void execute_due_wgmmas(const Lanes& lanes) {
  const size_t due = static_cast<WaitOperands*>(lanes[0])->due;
  for (void* lane : lanes)
    trap_unless(static_cast<WaitOperands*>(lane)->due == due,
                "the lanes of its warp issued different wgmmas");
  for (size_t nth = 0; nth < due; ++nth) execute_wgmma(lanes, nth);
}

}  // namespace

float from_half(unsigned short bits) { return half_values[bits]; }

unsigned short to_half(float value) {
  if (std::isnan(value)) return 0x7fff;
  const unsigned sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14F) return sign | static_cast<unsigned>(std::nearbyint(size * 0x1p24F));
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(size / half_bias));
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

float from_e4m3(unsigned char code) {
  return (code & 0x7f) == 0x7f ? NAN : from_half((code & 0x80) << 8 | (code & 0x7f) << 7) * 256;
}

unsigned char to_finite_e4m3(float value) {
  if (std::isnan(value)) return 0x7f;
  const float size = std::min(std::abs(value), 448.0F);
  const int exponent = std::max(std::ilogb(size), -6);
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(size, 3 - exponent)));
  return (std::signbit(value) ? 0x80 : 0) | (8 * (exponent + 6) + steps);
}

void load_matrices(unsigned* four_words, const void* row, bool transposed) {
  checked_shared_address(row, 16, 16);
  LoadOperands operands = {four_words, static_cast<const char*>(row), transposed};
  execute_as_warp(execute_ldmatrix, &operands, "ldmatrix");
}

void mma_16x8(void* sums, Factor left, const unsigned* a, Factor right, const unsigned* b) {
  MmaOperands operands = {sums, left, a, right, b};
  execute_as_warp(execute_mma, &operands, "mma.sync");
}

void sync_in_warpgroup() {
  trap_unless((threadIdx.x | (4 * warp_size - 1)) < blockDim.x, "its warpgroup has fewer than four warps");
  sync_warp();
}

void begin_wgmmas() {
  sync_in_warpgroup();
  this_thread().fenced_wgmmas = true;
}

// A product is computed only at the wait that covers it, so that releasing its stage too early shows.
void wgmma(void* sums, int columns, Factor left, unsigned long long a, Factor right, unsigned long long b) {
  Thread& thread = this_thread();
  trap_unless(thread.fenced_wgmmas, "a wgmma came before the first wgmma.fence");
  thread.products.items.push_back({thread.products.committed, sums, columns, left, right, a, b});
}

void wgmma_by_rows(void* sums, int columns, const unsigned* a, unsigned long long b) {
  wgmma(sums, columns, Factor::f16, 0, Factor::f16, b);
  this_thread().products.items.back().left_words = a;
}

void commit_wgmmas() { ++this_thread().products.committed; }

void wait_for_wgmmas(int pending) {
  Queue<AsyncProduct>& products = this_thread().products;
  WaitOperands operands = {products.items.data(), products.due(pending)};
  execute_as_warp(execute_due_wgmmas, &operands, "wgmma.wait_group");
  products.drop(operands.due);
}

}  // namespace standin
