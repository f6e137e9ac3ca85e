// The loops that an expression's instructions run, each over a whole tile of values.
#pragma once

#include <cstdint>

#include "base/element.h"
#include "ir/nest.h"

namespace camshaft::cpu {

/// No vector holds more floats than this.
constexpr int64_t most_lanes = 16;

struct TileSize {
  int64_t rows = 1;
  int64_t columns = 1;

  [[nodiscard]] int64_t count() const { return rows * columns; }
};

/// How far apart neighbours lie in memory, in elements.
struct Steps {
  int64_t row = 0;
  int64_t column = 1;
};

/// Copies a tile, converting its elements.
using Move = void (*)(void* to, Steps to_steps, const void* from, Steps from_steps, TileSize size);
/// `to[i] = from[first + i * step + offsets[i]]`, or zero where `valid` is given and false.
using Gather = void (*)(void* to, const void* from, int64_t first, int64_t step, const int64_t* offsets,
                        const bool* valid, int64_t count);
/// `to[i] = fn(a[i], b[i], c[i])`. It may read and write on to the next multiple of `most_lanes`.
using Arithmetic = void (*)(Fn fn, void* to, const void* a, const void* b, const void* c, int64_t count);
/// Joins each row of a packed tile into that row's total.
using Fold = void (*)(void* totals, const void* tile, TileSize size);

/// One of the two types is an arithmetic type, or else each is i32 or a byte.
Move move_routine(DType to, DType from);
/// `to` is `from` or its arithmetic type.
Gather gather_routine(DType to, DType from);
/// `type` is that of the last operand: an arithmetic type, or i32 for what `streamline` narrows.
Arithmetic arithmetic_routine(Fn fn, DType type);
Fold fold_routine(Reduction reduction, DType type);

}  // namespace camshaft::cpu
