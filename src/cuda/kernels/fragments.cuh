// One warp's sums, as `mma.sync` and `wgmma` both lay them out: slabs of 16 rows, in which a thread holds two
// neighbouring columns out of every eight, for two rows.
//
// The weights are packed with their columns shuffled so that a thread's pairs join into runs of `kLanes` real
// neighbours. Results then go from registers to global memory in whole sectors, with no stop in shared
// memory.
#pragma once

template <int kSlabs, int kColumns>
struct Fragments {
  static constexpr int kRunsPerRow = kColumns / (4 * kLanes);
  static constexpr int kRows = 2 * kSlabs;
  static constexpr int kRuns = kRows * kRunsPerRow;
  using Operands = Epilogue::Operands[kRuns];

  Sum sums[kSlabs][kColumns / 2];
  int rows[kSlabs][2];  // Of the output; negative where there is none.
  int batch;
  int first_column;

  /// Which row of a slab this thread holds.
  static __forceinline__ int row_in_slab(int half) { return threadIdx.x % kWarp / 4 + 8 * half; }
  static __forceinline__ int column_in_tile(int run) {
    return (run % kRunsPerRow * 4 + threadIdx.x % 4) * kLanes;
  }

  __forceinline__ Sum& sum(int run, int lane) {
    const int half = run / kRunsPerRow % 2;
    return sums[run / kRunsPerRow / 2][run % kRunsPerRow * 2 * kLanes + lane / 2 * 4 + half * 2 + lane % 2];
  }
  __forceinline__ int row(int run) const { return rows[run / kRunsPerRow / 2][run / kRunsPerRow % 2]; }

  /// Slab s starts `s * spacing` rows after `first_row`.
  __forceinline__ void set_rows(const Arguments& args, int first_row, int spacing) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = first_row + i / 2 * spacing + row_in_slab(i % 2);
      rows[i / 2][i % 2] = row < args.rows ? row : -1;
    }
  }

  /// Starting from the bias saves adding it later. The rows must be set, and this warp starts at `column` of
  /// `panel`.
  __forceinline__ void start(const Arguments& args, int panel, int column = 0, bool is_first_part = true) {
    const Sum* const bias = args.bias + (panel * kTileN + column);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const auto values = kHasBias && is_first_part ? load_run<kLanes, kLanes * 4>(bias + column_in_tile(run))
                                                    : Run<Sum, kLanes>{};
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) sum(run, lane) = values[lane];
    }
    if constexpr (kSame<Sum, i32>) {
#pragma unroll
      for (int run = 0; run < kRuns; run += kRunsPerRow) {
        const Sum* const start = Epilogue::head_start(args, batch, larger(row(run), 0), panel);
        if (start != nullptr && is_first_part) add_to_row(run, start + column);
      }
    }
  }

  /// Starts the epilogue's loads. Clamping in place of branching lets them all be in flight at once.
  __forceinline__ void fetch(const Arguments& args, Operands& operands, int first = 0,
                             int count = kRuns) const {
#pragma unroll
    for (int nth = first; nth < first + count; ++nth) {
      const int run = nth_run(nth);
      const int column = first_column + column_in_tile(run);
      const int last = (args.columns - 1) / kLanes * kLanes;
      operands[run] =
          Epilogue::fetch(args, batch, larger(row(run), 0), is_whole(args) ? column : smaller(column, last));
    }
  }

  /// Applies the epilogue and stores the runs that `owns` accepts. Unless `kFetched`, it loads a row's worth
  /// at a time. `tables` points at this warp's first column.
  template <bool kFetched, class Owns>
  __forceinline__ void finish(const Arguments& args, const u32* tables, Operands& operands, Owns owns) {
    Epilogue::Columns columns;
#pragma unroll
    for (int nth = 0; nth < kRuns; ++nth) {
      const int run = nth_run(nth);
      if (!kFetched && nth % kRunsPerRow == 0) fetch(args, operands, nth, kRunsPerRow);
      if (nth % kRows == 0) columns = Epilogue::look_up(tables + column_in_tile(run));
      const int column = first_column + column_in_tile(run);
      Sum values[kLanes];
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) values[lane] = sum(run, lane);
      // Read under `owns`, its index could become a variable, which would take the sums out of registers.
      const int own_row = row(run);
      if (own_row >= 0 && (is_whole(args) || column < args.columns) && owns(run))
        Epilogue::finish(args, batch, own_row, column, operands[run], values, columns);
    }
  }

  template <bool kFetched>
  __forceinline__ void finish(const Arguments& args, const u32* tables, Operands& operands) {
    finish<kFetched>(args, tables, operands, [](int) { return true; });
  }

 private:
  /// Runs are finished along rows, or down columns if those have entries in tables to share.
  static constexpr int nth_run(int nth) {
    return kTables == 0 ? nth : nth % kRows * kRunsPerRow + nth / kRows;
  }
  static __forceinline__ bool is_whole(const Arguments& args) { return args.columns % kTileN == 0; }

  __forceinline__ void add_to_row(int first_run, const Sum* addends) {
#pragma unroll
    for (int run = first_run; run < first_run + kRunsPerRow; ++run) {
      const auto values = load_run<kLanes, kLanes * 4>(addends + column_in_tile(run));
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) sum(run, lane) += values[lane];
    }
  }
};

/// Where a byte of a tile with rows of `kRowBytes` lies in shared memory. This is the copy engine's swizzle,
/// and it also keeps `load_matrices` free of bank conflicts.
template <int kRowBytes>
constexpr int swizzled(int offset) {
  return offset ^ (offset >> 7 & (kRowBytes / 16 - 1)) << 4;
}
