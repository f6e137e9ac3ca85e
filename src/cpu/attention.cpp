// Attention a few queries at a time, whose scores stay in the cache from one product to the next.
#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/numeric.h"
#include "cpu/product_loop.h"
#include "cpu/tactics.h"
#include "cpu/task_pool.h"

namespace camshaft::cpu {
namespace {

/// A factor of either product, as a batch of matrices.
class Matrices {
 public:
  Matrices(const plan::Problem& problem, int slot, const Sizes& sizes) : slot_(slot) {
    const plan::Operand& operand = problem.inputs[slot];
    const std::vector<int64_t> shape = evaluate(operand.shape(), sizes);
    const std::vector<int64_t> strides = evaluate(operand.strides, sizes);
    const size_t axes = shape.size() - 2;
    size_ = {shape[axes], shape[axes + 1]};
    steps_ = {strides[axes], strides[axes + 1]};
    for (size_t axis = 0; axis < axes; ++axis) batch_.steps.push_back(shape[axis] == 1 ? 0 : strides[axis]);
    constant_ = operand.constant ? operand.constant->data() : nullptr;
    element_bytes_ = static_cast<int64_t>(size_of(operand.dtype()));
    move_ = move_routine(DType::f32, operand.dtype());
  }

  [[nodiscard]] int64_t rows() const { return size_.rows; }
  [[nodiscard]] int64_t columns() const { return size_.columns; }

  /// The matrix that serves a position in the batch.
  [[nodiscard]] const std::byte* at(const Call& call, const int64_t* position) const {
    return (constant_ != nullptr ? constant_ : call.inputs[slot_]) + batch_.at(position) * element_bytes_;
  }

  void copy(const std::byte* matrix, Range rows, Range columns, float* to, int64_t row_step) const {
    if (rows.size() == 0) return;
    const int64_t corner = rows.begin * steps_.row + columns.begin * steps_.column;
    move_(to, {row_step, 1}, matrix + corner * element_bytes_, steps_, {rows.size(), columns.size()});
  }

  /// As `[panels, rows, width]`, with zeros after the last column.
  void pack(const std::byte* matrix, int64_t width, float* to) const {
    for (int64_t first = 0; first < columns(); first += width, to += rows() * width) {
      if (first + width > columns()) std::fill_n(to, rows() * width, 0.0F);
      copy(matrix, {0, rows()}, {first, std::min(first + width, columns())}, to, width);
    }
  }

 private:
  int slot_;
  TileSize size_;
  Steps steps_;
  Linear batch_;
  const std::byte* constant_;
  int64_t element_bytes_;
  Move move_;
};

/// One of the two products. Each thread packs the second factor for itself, whenever that changes.
class HeadProduct {
 public:
  HeadProduct(Matrices second, ScratchPlan& thread_scratch)
      : second_(std::move(second)),
        panels_(second_.columns()),
        offsets_(second_.rows()),
        zeros_(panels_.width()),
        packed_(thread_scratch.reserve<float>(second_.rows() * round_up(columns(), panels_.width()))) {
    std::iota(offsets_.begin(), offsets_.end(), 0);
  }

  [[nodiscard]] int64_t depth() const { return second_.rows(); }
  [[nodiscard]] int64_t columns() const { return second_.columns(); }
  /// Between rows of sums.
  [[nodiscard]] int64_t step() const { return round_up(columns(), most_lanes); }
  [[nodiscard]] double cycles_per_row() const {
    return panels_.cycles(columns()) * static_cast<double>(depth());
  }

  /// `held` is the matrix that this thread packed last.
  void pack(const Call& call, const int64_t* position, const std::byte*& held, std::byte* scratch) const {
    const std::byte* const matrix = second_.at(call, position);
    if (std::exchange(held, matrix) != matrix) second_.pack(matrix, panels_.width(), packed_.in(scratch));
  }

  /// `sums` has room for whole tiles.
  void multiply(const float* first, int64_t first_step, int64_t rows, float* sums, std::byte* scratch) const {
    const int64_t width = panels_.width();
    const int64_t height = panels_.tile_rows();
    std::array<const void*, most_lanes> row_table{};
    for (int64_t column = 0; column < columns(); column += width) {
      const float* const panel = packed_.in(scratch) + column * depth();
      for (int64_t row = 0; row < rows; row += height) {
        const simd::TileKernel& kernel =
            panels_.kernel_for({std::min(height, rows - row), std::min(width, columns() - column)});
        for (int64_t r = 0; r < kernel.rows; ++r)
          row_table[r] = first + std::min(row + r, rows - 1) * first_step;
        kernel.multiply_runs({.rows = row_table.data(),
                              .offsets = offsets_.data(),
                              .depth = depth(),
                              .weights = panel,
                              .width = width,
                              .start = zeros_.data(),
                              .start_step = 0,
                              .sums = sums + row * step() + column,
                              .sum_step = step(),
                              .upcoming = panel});
      }
    }
  }

 private:
  Matrices second_;
  Panels panels_;
  std::vector<int64_t> offsets_;
  std::vector<float> zeros_;
  ScratchPlan::Part<float> packed_;
};

/// Turns one query's products with the keys into its weights.
class Weighing {
 public:
  Weighing(const plan::Problem& problem, const Sizes& sizes, ScratchPlan& thread_scratch)
      : flow_(score_dataflow(problem, sizes)),
        key_loop_(static_cast<int>(flow_.loops.size()) - 1),
        keys_(flow_.loops.back().extent),
        score_(flow_, flow_.expressions.back(), {key_loop_ - 1, key_loop_, {1, keys_}}, TileFrame::everything,
               thread_scratch),
        zeroes_(problem.op.as<ops::Attention>()->zeroes),
        softmax_(simd::elementwise().softmax) {}

  /// `row` is the query's at `position`. See `TileProgram::evaluate` for `moved`.
  void weigh(const Call& call, const int64_t* position, LoopSet moved, float* row, std::byte* scratch) const {
    if (keys_ == 0) return;
    const auto* const products = reinterpret_cast<const std::byte*>(row);
    const std::byte* const scores =
        score_.evaluate({position, {1, keys_}, call.inputs.data(), &products, scratch}, moved);
    const float peak = softmax_(row, reinterpret_cast<const float*>(scores), keys_);
    if (std::isfinite(peak)) return;
    using enum ops::Attention::Zeroes;
    const bool is_zero = zeroes_ == undefined || (zeroes_ == hidden && peak < 0);
    std::fill_n(row, keys_, is_zero ? 0 : std::numeric_limits<float>::quiet_NaN());
  }

 private:
  static Dataflow score_dataflow(const plan::Problem& problem, const Sizes& sizes) {
    Shape shape = problem.output.shape();
    shape.back() = problem.inputs[1].shape().back();
    return make_dataflow({.shape = shape, .body = problem.op.as<ops::Attention>()->score}, problem.inputs,
                         plan::Operand::dense({DType::f32, shape}), sizes);
  }

  Dataflow flow_;
  int key_loop_;
  int64_t keys_;
  TileProgram score_;
  ops::Attention::Zeroes zeroes_;
  decltype(simd::Elementwise::softmax) softmax_;
};

class AttentionLaunch {
 public:
  AttentionLaunch(const plan::Problem& problem, const EpilogueProblem& epilogue, const Sizes& sizes,
                  int threads)
      : batch_(evaluate(std::span(problem.output.shape()).first(problem.output.rank() - 2), sizes)),
        queries_(problem, 0, sizes),
        scoring_({problem, 1, sizes}, own_),
        weighing_(problem, sizes, own_),
        mixing_({problem, 2, sizes}, own_),
        epilogue_(epilogue, sizes, mixing_.columns(), own_),
        stripes_(ceil_div(queries_.rows(), stripe_rows)),
        heads_(product(to_shape(batch_)).value()),
        threads_(threads_worth_waking(threads, static_cast<double>(heads_ * queries_.rows()) *
                                                   (scoring_.cycles_per_row() + mixing_.cycles_per_row()))),
        shares_(shared_.reserve<TaskTaker::Share>(threads_)),
        stripe_(own_.reserve<float>(stripe_rows * queries_.columns())),
        scores_(own_.reserve<float>(stripe_rows * scoring_.step())),
        sums_(own_.reserve<float>(stripe_rows * mixing_.step())) {}

  [[nodiscard]] size_t scratch_bytes() const { return shared_.bytes() + threads_ * own_.bytes(); }

  void operator()(const Call& call) const {
    const std::span shares(shares_.in(call.scratch), threads_);
    pool_tasks(shares, heads_ * stripes_, [&](TaskTaker taker, int thread) {
      std::byte* const scratch = call.scratch + shared_.bytes() + thread * own_.bytes();
      Epilogue::Cursor epilogue(epilogue_, call, scratch);
      std::array<const std::byte*, 2> held{};
      while (const std::optional<int64_t> task = taker.take()) {
        const int64_t head = *task / stripes_;
        const int64_t first = *task % stripes_ * stripe_rows;
        const Range rows = {first, std::min(first + stripe_rows, queries_.rows())};
        Position position = position_of(head);
        scoring_.pack(call, position.data(), held[0], scratch);
        mixing_.pack(call, position.data(), held[1], scratch);
        attend(call, position, rows, scratch);
        const int64_t before = head * queries_.rows();
        epilogue.finish(sums_.in(scratch), mixing_.step(), {before + rows.begin, before + rows.end},
                        {0, mixing_.columns()});
      }
    });
  }

 private:
  using Position = std::array<int64_t, max_rank>;

  /// A whole number of tiles of any height.
  static constexpr int64_t stripe_rows = 24;

  [[nodiscard]] Position position_of(int64_t head) const {
    Position position{};
    for (size_t axis = batch_.size(); axis-- > 0; head /= batch_[axis]) position[axis] = head % batch_[axis];
    return position;
  }

  /// Leaves the weighted sums for some of a head's queries in `sums_`.
  void attend(const Call& call, Position& position, Range rows, std::byte* scratch) const {
    const int64_t width = queries_.columns();
    const auto query_loop = static_cast<int>(batch_.size());
    float* const scores = scores_.in(scratch);
    queries_.copy(queries_.at(call, position.data()), rows, {0, width}, stripe_.in(scratch), width);
    scoring_.multiply(stripe_.in(scratch), width, rows.size(), scores, scratch);
    for (int64_t row = 0; row < rows.size(); ++row) {
      position[query_loop] = rows.begin + row;
      weighing_.weigh(call, position.data(), row == 0 ? TileFrame::everything : only(query_loop),
                      scores + row * scoring_.step(), scratch);
    }
    mixing_.multiply(scores, scoring_.step(), rows.size(), sums_.in(scratch), scratch);
  }

  ScratchPlan shared_;
  ScratchPlan own_;  // For each thread.
  std::vector<int64_t> batch_;
  Matrices queries_;
  HeadProduct scoring_;
  Weighing weighing_;
  HeadProduct mixing_;
  Epilogue epilogue_;
  int64_t stripes_;  // Of each head.
  int64_t heads_;    // In the whole batch.
  int threads_;
  ScratchPlan::Part<TaskTaker::Share> shares_;
  ScratchPlan::Part<float> stripe_;
  ScratchPlan::Part<float> scores_;
  ScratchPlan::Part<float> sums_;
};

}  // namespace

Offers offer_attention(const plan::Problem& problem, const Target& target) {
  const auto* const attention = problem.op.as<ops::Attention>();
  if (attention == nullptr) return {};
  if (attention->operands != DType::f32) return plan::decline("rounds to {}, needs f32", attention->operands);

  Offers offers;
  const double cycles = usual_count(problem, problem.output.shape()) *
                        static_cast<double>(problem.at_usual(problem.inputs[1].shape().back()));
  offers.add("", microseconds(cycles), [&problem, attention, target] {
    const plan::Problem own = with_own_constants(problem);
    const EpilogueProblem epilogue(problem, attention->epilogue, problem.output.rank() - 1);
    return Kernel{
        [=](const Sizes& sizes) { return to_launch(AttentionLaunch(own, epilogue, sizes, target.threads)); },
        constant_bytes(own) + constant_bytes(epilogue.map)};
  });
  return offers;
}

}  // namespace camshaft::cpu
