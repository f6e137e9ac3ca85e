// Finishes a product's sums while they are still in the cache: applies the epilogue, and stores the output.
#pragma once

#include "cpu/lookahead.h"
#include "cpu/simd.h"
#include "cpu/threads.h"
#include "cpu/tile_program.h"

namespace camshaft::cpu {

/// A product's output seen as a matrix: one axis gives the columns, and the others in order give the rows.
struct EpilogueProblem {
  /// Keeps a copy of each constant that `epilogue` loads, and of no other.
  EpilogueProblem(const plan::Problem& problem, const Expr& epilogue, int column_axis);

  plan::Problem map;  // Over the output's axes with the columns last. Its body still has `Expr::result()`.
};

class Epilogue {
 public:
  /// It is fastest on blocks of `width` columns.
  Epilogue(const EpilogueProblem& problem, const Sizes& sizes, int64_t width, ScratchPlan& thread_scratch);

  /// One thread's use of an epilogue during one call.
  class Cursor {
   public:
    Cursor(const Epilogue& epilogue, const Call& call, std::byte* thread_scratch);

    /// `sums` is the block's first, and its rows lie `step` sums apart. They are f32, or i32 if the result is
    /// an integer.
    void finish(const void* sums, int64_t step, Range rows, Range columns);
    /// Adds what finishing these rows will read and write.
    void foresee(Range rows, Lookahead& lookahead);
    /// Starts to fetch what finishing this block will read and write.
    void prefetch(Range rows, Range columns);

   private:
    void move_to(int loop, int64_t counter);
    void move_to_row(int64_t row);
    void finish_tile(const simd::Word* sums, int64_t step, TileSize size);

    const Epilogue& epilogue_;
    const Call& call_;
    std::byte* scratch_;
    std::array<int64_t, max_rank> position_{};
    LoopSet moved_ = TileFrame::everything;
    int64_t last_width_ = 0;
  };

 private:
  [[nodiscard]] bool is_stream(const Linear& address) const;

  Dataflow flow_;
  std::vector<Operation> streams_;  // The loads that run through a tensor as the output does.
  Tiling tiling_;
  TileWriter writer_;
  Move pack_;
  ScratchPlan::Part<simd::Word> packed_;
  int64_t output_width_;
};

}  // namespace camshaft::cpu
