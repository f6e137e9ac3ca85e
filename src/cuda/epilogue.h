#pragma once

#include <functional>

#include "cuda/kernel.h"

namespace camshaft::cuda {

/// A kernel's view of its output: batches of matrices.
struct OutputSpace {
  Dim batches;
  Dim rows;
  Dim columns;
  std::function<Indices(const Dim& batch, const Dim& row, const Dim& column)> position;

  /// For `[images, channels, spatial...]`: a row is a pixel, a column a channel, and a batch a group of
  /// those.
  static OutputSpace of_pixels(const Shape& output, int64_t groups = 1);
  /// The same for a convolution with `ops::Conv::phases`: a row is a place of its window.
  static OutputSpace of_phases(const Shape& output, const Shape& phases);
};

/// The type that a product's or a window's kernel sums in.
inline DType sum_type(const Problem& problem) {
  return is_float(problem.inputs[0].dtype()) ? DType::f32 : DType::i32;
}

/// Defines `kLanes`, `Sum` and `struct Epilogue`, through which a kernel finishes `lanes` neighbouring
/// columns of a row:
///
///     Operands fetch(args, batch, row, column);                 starts the loads, which can go early
///     void finish(args, batch, row, column, operands, result);  evaluates, and stores in any layout
///
/// Given a `panel_width`, constants with an entry for each column, such as scales, move to `args.tables`:
/// `[panel][kTables][panel_width]` words, in which each group starts a panel. `finish` then takes as a last
/// argument what all rows can share:
///
///     Columns look_up(place of the column in its panel's first table);
///
/// Such a kernel must also start a row's sums from these constants, one for each of a panel's columns, unless
/// the pointer is null:
///
///     const Sum* head_start(args, batch, row, panel);
void write_epilogue(KernelWriter& writer, const Expr& epilogue, const OutputSpace& space, int lanes,
                    int panel_width = 0);

/// What an epilogue loads, when it is given a panel width.
struct EpilogueLoads {
  int tables = 0;
  double registers = 0;  // For one lane's share of `Operands`.

  static EpilogueLoads of(const Problem& problem, const Expr& epilogue);

  /// What `Columns` takes beyond the registers that any epilogue needs for its work.
  [[nodiscard]] int table_registers(int lanes) const { return std::max(tables * lanes - 16, 0); }
};

}  // namespace camshaft::cuda
