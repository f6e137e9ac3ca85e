#include "cpu/epilogue.h"

#include <algorithm>

#include "ops/map.h"

namespace camshaft::cpu {
namespace {

plan::Problem as_matrix_map(const plan::Problem& problem, const Expr& epilogue, int column_axis) {
  std::vector<int> order = identity_permutation(problem.output.rank());
  std::rotate(order.begin() + column_axis, order.begin() + column_axis + 1, order.end());
  const TensorType type = {problem.output.dtype(), permuted(problem.output.shape(), order)};
  const Expr body = epilogue.at(permuted(counters(type.shape), inverse_permutation(order)));

  plan::Problem map = {
      ops::Map{type, body}, {}, {type, permuted(problem.output.strides, order)}, problem.usual};
  map.inputs.resize(problem.inputs.size());
  for (const Expr& expr : post_order(body)) {
    if (expr.kind() == Expr::Kind::load) map.inputs[expr.slot()] = problem.inputs[expr.slot()];
  }
  return with_own_constants(std::move(map));
}

/// Only neighbouring row loops merge, so that rows keep their numbers.
Dataflow matrix_dataflow(const plan::Problem& map, const Sizes& sizes) {
  Dataflow flow = make_dataflow(map.nest(), map.inputs, map.output, sizes);
  for (int inner = static_cast<int>(flow.loops.size()) - 2; inner > 0; --inner) {
    if (flow.loops[inner].extent == 1) {
      merge_loop(flow, inner, inner - 1);
    } else {
      merge_loop(flow, inner - 1, inner);
    }
  }
  return flow;
}

Tiling matrix_tiling(const Dataflow& flow, int64_t width) {
  const int column_loop = static_cast<int>(flow.loops.size()) - 1;
  const int64_t columns = std::min({width, flow.loops[column_loop].extent, Tiling::most_elements});
  const int64_t rows = std::min(Tiling::most_elements / columns, flow.loops[column_loop - 1].extent);
  return {column_loop - 1, column_loop, {rows, columns}};
}

}  // namespace

EpilogueProblem::EpilogueProblem(const plan::Problem& problem, const Expr& epilogue, int column_axis)
    : map(as_matrix_map(problem, epilogue, column_axis)) {}

Epilogue::Epilogue(const EpilogueProblem& problem, const Sizes& sizes, int64_t width,
                   ScratchPlan& thread_scratch)
    : flow_(matrix_dataflow(problem.map, sizes)),
      tiling_(matrix_tiling(flow_, width)),
      writer_(flow_, tiling_, thread_scratch),
      pack_(move_routine(DType::f32, DType::f32)),
      packed_(thread_scratch.reserve<simd::Word>(Tiling::most_elements)),
      output_width_(static_cast<int64_t>(size_of(flow_.output_type))) {
  std::ranges::copy_if(flow_.expressions.back(), std::back_inserter(streams_), [&](const Operation& load) {
    return load.kind == Operation::Kind::load && load.constant == nullptr &&
           load.operands[0] == Operation::absent && load.operands[1] == Operation::absent &&
           is_stream(load.linear);
  });
}

bool Epilogue::is_stream(const Linear& address) const {
  return address.steps[tiling_.column_loop] == 1 &&
         Lookahead::suits(address.steps[tiling_.row_loop], flow_.loops[tiling_.column_loop].extent);
}

Epilogue::Cursor::Cursor(const Epilogue& epilogue, const Call& call, std::byte* thread_scratch)
    : epilogue_(epilogue), call_(call), scratch_(thread_scratch) {}

void Epilogue::Cursor::finish(const void* sums, int64_t step, Range rows, Range columns) {
  const auto* const first = static_cast<const simd::Word*>(sums);
  const auto [row_loop, column_loop, largest] = epilogue_.tiling_;
  const int64_t line = epilogue_.flow_.loops[row_loop].extent;
  for (int64_t column = columns.begin; column < columns.end; column += largest.columns) {
    move_to(column_loop, column);
    const int64_t width = std::min(largest.columns, columns.end - column);
    if (width != std::exchange(last_width_, width)) moved_ |= only(column_loop);
    for (int64_t row = rows.begin; row < rows.end;) {
      move_to_row(row);
      const int64_t height = std::min({largest.rows, rows.end - row, line - position_[row_loop]});
      finish_tile(first + (row - rows.begin) * step + (column - columns.begin), step, {height, width});
      row += height;
    }
  }
}

void Epilogue::Cursor::foresee(Range rows, Lookahead& lookahead) {
  move_to_row(rows.begin);
  move_to(epilogue_.tiling_.column_loop, 0);
  const auto add = [&](const std::byte* tensor, const Linear& address, DType dtype) {
    const auto width = static_cast<int64_t>(size_of(dtype));
    lookahead.add(tensor + address.at(position_.data()) * width,
                  rows.size() * address.steps[epilogue_.tiling_.row_loop] * width);
  };
  const Dataflow& flow = epilogue_.flow_;
  if (epilogue_.is_stream(flow.output)) add(call_.output, flow.output, flow.output_type);
  for (const Operation& load : epilogue_.streams_) add(call_.inputs[load.slot], load.linear, load.stored);
}

void Epilogue::Cursor::prefetch(Range rows, Range columns) {
  if (rows.size() == 0) return;
  move_to_row(rows.begin);
  move_to(epilogue_.tiling_.column_loop, columns.begin);
  const int row_loop = epilogue_.tiling_.row_loop;
  const int64_t height = std::min(rows.size(), epilogue_.flow_.loops[row_loop].extent - position_[row_loop]);
  const auto fetch = [&](const std::byte* tensor, const Linear& address, DType dtype) {
    const auto width = static_cast<int64_t>(size_of(dtype));
    const int64_t corner = address.at(position_.data());
    for (int64_t row = 0; row < height; ++row) {
      const std::byte* const first = tensor + (corner + row * address.steps[row_loop]) * width;
      for (int64_t byte = 0; byte < columns.size() * width; byte += cache_line)
        __builtin_prefetch(first + byte, 0, 2);
    }
  };
  const Dataflow& flow = epilogue_.flow_;
  if (flow.output.steps[epilogue_.tiling_.column_loop] == 1)
    fetch(call_.output, flow.output, flow.output_type);
  for (const Operation& load : epilogue_.streams_) fetch(call_.inputs[load.slot], load.linear, load.stored);
}

void Epilogue::Cursor::move_to(int loop, int64_t counter) {
  if (counter != std::exchange(position_[loop], counter)) moved_ |= only(loop);
}

void Epilogue::Cursor::move_to_row(int64_t row) {
  for (int loop = epilogue_.tiling_.row_loop; loop > 0; --loop) {
    const int64_t extent = epilogue_.flow_.loops[loop].extent;
    move_to(loop, row % extent);
    row /= extent;
  }
  move_to(0, row);
  moved_ |= only(epilogue_.tiling_.row_loop);
}

void Epilogue::Cursor::finish_tile(const simd::Word* sums, int64_t step, TileSize size) {
  if (!is_packed({step, 1}, size)) {
    simd::Word* const packed = epilogue_.packed_.in(scratch_);
    epilogue_.pack_(packed, {size.columns, 1}, sums, {step, 1}, size);
    sums = packed;
  }
  const auto* const result = reinterpret_cast<const std::byte*>(sums);
  epilogue_.writer_.write(
      {position_.data(), size, call_.inputs.data(), &result, scratch_}, std::exchange(moved_, 0),
      call_.output + epilogue_.flow_.output.at(position_.data()) * epilogue_.output_width_);
}

}  // namespace camshaft::cpu
