#include "ops/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/small_types.h"
#include "ir/saturation.h"

namespace camshaft::ops {
namespace {

/// A scale or a zero point, ready to be looked up by row and column: the first axis, and all the others.
/// Weights are too many to put through the interpreter.
class GridTable {
 public:
  /// Null unless `expr` is a number, or a load within its tensor whose offset is a row's plus a column's.
  static std::optional<GridTable> of(const Expr& expr, const Evaluation& call) {
    const std::vector<int64_t>& shape = call.inputs[0].shape();
    if (shape.empty()) return std::nullopt;
    GridTable table;
    Dim offset = 0;
    if (const std::optional<Scalar> number = expr.constant()) {
      table.values_ = {value_as<float>(*number)};
    } else {
      const std::optional<Indices> at = expr.kind() == Expr::Kind::load ? expr.plain_indices() : std::nullopt;
      if (!at) return std::nullopt;
      const Tensor source = call.inputs[expr.slot()].converted(DType::f32);
      const Shape sizes = to_shape(source.shape());
      const auto mixes = [](const Dim& index) {
        return index.index_mask() % 2 == 1 && index.index_mask() > 1;
      };
      if (inside(*at, sizes) != Expr::literal(true) || std::ranges::any_of(*at, mixes)) return std::nullopt;
      table.values_.assign(source.values<float>().begin(), source.values<float>().end());
      offset = offset_of(*at, dense_strides(sizes));
    }

    std::vector<int64_t> position(shape.size());
    do {
      table.columns_.push_back(offset.evaluate(call.sizes, position));
    } while (next_position(std::span(position).subspan(1), std::span(shape).subspan(1)));
    for (; position[0] < shape[0]; ++position[0])
      table.rows_.push_back(offset.evaluate(call.sizes, position) - table.columns_[0]);
    return table;
  }

  [[nodiscard]] float at(int64_t row, int64_t column) const { return values_[rows_[row] + columns_[column]]; }

 private:
  std::vector<float> values_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
};

/// Calls `visit(offset, scale, zero)` for each element. False, having done nothing, if the grid is too
/// intricate.
template <class Visit>
bool visit_grid(const Grid& grid, const Evaluation& call, const Visit& visit) {
  const std::optional<GridTable> scales = GridTable::of(grid.scale, call);
  const std::optional<GridTable> zeros = GridTable::of(grid.zero, call);
  if (!scales || !zeros) return false;
  const int64_t rows = call.inputs[0].shape()[0];
  const int64_t columns = call.inputs[0].size() / rows;
#pragma omp parallel for if (rows * columns > 1 << 16)
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      visit(row * columns + column, scales->at(row, column), zeros->at(row, column));
  }
  return true;
}

bool quantize_to_bytes(const Quantize& op, const Evaluation& call) {
  if (size_of(op.dtype) > 1 || op.precision != DType::f32 || !op.saturates) return false;
  const Tensor wide = call.inputs[0].converted(DType::f32);
  const float* const reals = wide.values<float>().data();
  uint8_t* const codes = call.outputs[0].values<uint8_t>().data();
  const auto least = static_cast<float>(limits_of(op.dtype).first);
  const auto most = static_cast<float>(limits_of(op.dtype).second);
  if (is_float(op.dtype)) {
    return !op.grid.has_zero() && visit_grid(op.grid, call, [&](int64_t k, float scale, float /*zero*/) {
      codes[k] = encode_small_float(op.dtype, std::clamp(reals[k] / scale, least, most));
    });
  }
  const int mask = (1 << bit_width_of(op.dtype)) - 1;
  return visit_grid(op.grid, call, [&](int64_t k, float scale, float zero) {
    codes[k] = convert<int>(std::clamp(std::rint(reals[k] / scale) + zero, least, most)) & mask;
  });
}

bool dequantize_bytes(const Dequantize& op, const Evaluation& call) {
  const Tensor& codes = call.inputs[0];
  if (size_of(codes.dtype()) > 1 || op.dtype == DType::f64) return false;
  Tensor wide = codes.converted(DType::f32);
  float* const reals = wide.values<float>().data();
  const auto convert_one = [&](int64_t k, float scale, float zero) { reals[k] = (reals[k] - zero) * scale; };
  if (!visit_grid(op.grid, call, convert_one)) return false;
  Tensor& output = call.outputs[0];
  std::memcpy(output.data(), wide.converted(output.dtype()).data(), output.bytes());
  return true;
}

}  // namespace

bool Grid::has_zero() const {
  const std::optional<Scalar> number = zero.constant();
  return !number || value_as<double>(*number) != 0;
}

TensorType Quantize::infer(std::span<const TensorType> inputs) const {
  require(is_small(dtype) || (!is_float(dtype) && dtype != DType::boolean), "cannot quantise to {}", dtype);
  return {dtype, inputs[0].shape};
}

Nest Quantize::nest(std::span<const TensorType> inputs) const {
  const TensorType& x = inputs[0];
  const Expr real = Expr::load(0, x.dtype, counters(x.shape)).cast_to(precision);
  Expr steps = (real / grid.scale.cast_to(precision)).cast_to(precision);
  if (grid.has_zero()) {
    const Expr zero = grid.zero.cast_to(steps.type());
    // Adding zero would lose a -0.
    steps = is_float(dtype) ? select(equal(zero, 0), steps, steps + zero) : call(Fn::round, steps) + zero;
  }
  return {.shape = x.shape,
          .body = saturates || !is_float(dtype) ? saturate(steps, dtype) : steps.cast_to(dtype)};
}

void Quantize::reference(const Evaluation& call) const {
  if (!quantize_to_bytes(*this, call)) evaluate_as_nest(*this, call);
}

std::string Quantize::str() const {
  return fmt::format("{} {} in {}{}", dtype, grid, precision, saturates ? "" : " unsaturated");
}

TensorType Dequantize::infer(std::span<const TensorType> inputs) const { return {dtype, inputs[0].shape}; }

Nest Dequantize::nest(std::span<const TensorType> inputs) const {
  const TensorType& x = inputs[0];
  const DType type = arithmetic_type(dtype);
  Expr steps = Expr::load(0, x.dtype, counters(x.shape));
  if (size_of(x.dtype) <= 2) steps = steps.cast_to(type);  // A float holds the difference exactly.
  if (grid.has_zero()) steps = steps - grid.zero.cast_to(steps.type());
  return {.shape = x.shape, .body = steps.cast_to(type) * grid.scale.cast_to(type)};
}

void Dequantize::reference(const Evaluation& call) const {
  if (!dequantize_bytes(*this, call)) evaluate_as_nest(*this, call);
}

}  // namespace camshaft::ops
