// The loops that are compiled once for each instruction set. Highway picks the best that the CPU has.
#pragma once

#include <span>
#include <string_view>

#include "cpu/routines.h"

namespace camshaft::cpu::simd {

struct Elementwise {
  Move move;
  /// Null for a function that has no vectorised form.
  Arithmetic (*arithmetic)(Fn fn);
  Fold (*fold)(Reduction reduction);
  /// Gives the largest score, or NaN, and unless that is finite leaves `weights` alone. They may be the
  /// scores themselves. Like `Arithmetic`, it may read and write on to the next whole vector.
  float (*softmax)(float* weights, const float* scores, int64_t count);
};

const Elementwise& elementwise();

/// For tiles of bytes and of i32.
struct Integers {
  /// Null for types that have no vectorised form.
  Move (*move)(DType to, DType from);
  /// From i8 to u8.
  Move add_128;
  /// On i32. Null for a function that has no vectorised form.
  Arithmetic (*arithmetic)(Fn fn);
  /// See `Operation::Kind`.
  Arithmetic (*multiply_add)(DType to, DType first);
  Arithmetic saturate;
};

const Integers& integers();

/// A float, an i32, or several narrower factors that go into one sum together.
using Word = uint32_t;

/// `sums[r][j] = start[r][j] + the sum over k of rows[r][offsets[k]] * weights[k][j]`, held in registers.
/// A table of offsets lets one loop read a matrix row or a convolution's patch, in any layout. Integers
/// have none: their rows are contiguous and evenly spaced. Everything is counted in words.
struct TileProduct {
  const void* const* rows;
  const int64_t* offsets;
  int64_t depth;
  const void* weights;  // `width` words for each k.
  int64_t width;
  const void* start;
  int64_t start_step;  // 0 for a bias.
  void* sums;
  int64_t sum_step;
  const void* upcoming;  // `depth` cache lines to prefetch meanwhile.
};

struct TileKernel {
  static constexpr int64_t run_length = 4;

  int64_t rows;
  int64_t columns;  // A whole number of vectors.
  void (*multiply)(const TileProduct& product);
  /// The same in fewer instructions, for floats whose offsets come in runs of `run_length` neighbours. It
  /// prefetches less: it takes `run_length` tiles to fetch as many weights as one reads.
  void (*multiply_runs)(const TileProduct& product) = nullptr;
};

/// One way to multiply tiles. Integer sums are exact, and wrap at 32 bits.
struct Multiplier {
  std::string_view name;
  /// What words hold: an f32, two i16, or four u8 in the rows that meet four i8 in the weights.
  DType factor;
  int64_t lanes;
  /// Every tile that fits the registers, ordered by columns and then by rows.
  std::span<const TileKernel> tiles;
  double cycles_per_vector = 0.6;
  int64_t depth_multiple = 1;
  /// A thread calls these before and after its tiles.
  void (*enter)() = [] {};
  void (*leave)() = [] {};

  /// The number of factors in a word.
  [[nodiscard]] int64_t group() const { return static_cast<int64_t>(sizeof(Word) / size_of(factor)); }
  /// How many words hold `depth` factors, which is an integer or a `Dim`.
  template <class Count>
  [[nodiscard]] Count words_for(const Count& depth) const {
    const int64_t together = group() * depth_multiple;
    return (depth + (together - 1)) / together * depth_multiple;
  }
};

/// One tap of a depthwise filter, with the offsets of its first channel.
struct DepthwiseTap {
  int64_t input;
  int64_t weights;
};

/// Filters a line of pixels that all use the same taps. Weights, bias and sums are words: f32 for an input of
/// f32, and i32 for one of bytes, with each weight in the lower half of its word and zero in the upper.
struct DepthwiseLine {
  const void* input;
  int64_t origin;  // What the first pixel's taps are relative to.
  int64_t pixel_step;
  int64_t pixels;
  std::span<const DepthwiseTap> taps;
  const void* weights;
  const void* bias;
  int64_t channels;  // At least one vector's worth.
  void* sums;
  int64_t sum_step;
};

using Filter = void (*)(const DepthwiseLine& line);

struct Products {
  int64_t lanes;
  Multiplier floats;
  /// Widens bytes to 16 bits, since the instruction that multiplies bytes without VNNI saturates.
  Multiplier pairs;
  /// Null without VNNI.
  const Multiplier* quads;
  /// For an input of f32, i8 or u8. A `max` takes the largest of the bias and the taps, or NaN, and ignores
  /// the weights.
  Filter (*filter)(DType input, Reduction reduction);
  /// Transforms 6x6 pixels of at least one vector of channels into 36 points that lie `step` apart.
  void (*winograd_input)(const float* const* pixels, int64_t channels, float* points, int64_t step);
  /// Transforms 36 points back into 4x4 pixels, in whole vectors, and adds the bias.
  void (*winograd_output)(const float* points, int64_t step, const float* bias, int64_t channels,
                          float* pixels, Steps pixel_steps);
};

const Products& products();

}  // namespace camshaft::cpu::simd
