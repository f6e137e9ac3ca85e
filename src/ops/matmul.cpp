#include "ops/matmul.h"

#include "base/error.h"

namespace camshaft::ops {
namespace {

/// The position in `factor` of `row, column` of the matrix that serves the output position `at`.
Indices in_factor(const Shape& factor, const Indices& at, const Dim& row, const Dim& column) {
  Indices indices;
  for (size_t axis = 0; axis + 2 < factor.size(); ++axis)
    indices.push_back(factor[axis] == 1 ? Dim(0) : at[axis]);
  indices.insert(indices.end(), {row, column});
  return indices;
}

Shape product_shape(const TensorType& a, const TensorType& b) {
  Shape shape = a.shape;
  for (int axis = 0; axis + 2 < b.rank(); ++axis) {
    if (shape[axis] == 1) shape[axis] = b.shape[axis];
    const Dim& other = b.shape[axis];
    require(other == 1 || other == shape[axis], "the batch axes of {} and {} do not match", a, b);
  }
  shape.back() = b.shape.back();
  return shape;
}

}  // namespace

TensorType MatMul::infer(std::span<const TensorType> inputs) const {
  const TensorType& a = inputs[0];
  const TensorType& b = inputs[1];
  require(a.rank() >= 2 && (b.rank() == 2 || b.rank() == a.rank()), "cannot multiply {} by {}", a, b);
  const Dim& depth = a.shape.back();
  const Dim& other_depth = b.shape[b.rank() - 2];
  require(!depth.is_constant() || !other_depth.is_constant() || depth == other_depth,
          "the first matrix has {} columns but the second has {} rows", depth, other_depth);
  return {product.infer(inputs, b.shape.back()), product_shape(a, b)};
}

Nest MatMul::nest(std::span<const TensorType> inputs) const {
  const Shape shape = product_shape(inputs[0], inputs[1]);
  const int rank = inputs[0].rank();
  const Indices at = counters(shape);
  const Dim& depth = inputs[0].shape.back();
  const Dim k = Dim::index(rank, depth);
  return product.nest(shape, {depth}, in_factor(inputs[0].shape, at, at[rank - 2], k),
                      in_factor(inputs[1].shape, at, k, at[rank - 1]), at[rank - 1]);
}

void MatMul::reference(const Evaluation& call) const {
  if (!is_float(product.operands) && product.operands != DType::i8) {  // Sums of bytes are exact in f64.
    evaluate_as_nest(*this, call);
    return;
  }
  const Tensor a = product.rounded(call.inputs[0]);
  const Tensor b = product.rounded(call.inputs[1]);
  Tensor sums(DType::f64, call.outputs[0].shape());
  const Shape shape = to_shape(sums.shape());
  const int64_t depth = a.shape().back();
  const int64_t columns = sums.shape().back();
  const int64_t rows = sums.size() / columns;

  // Where the data for each output row starts, counting rows through the whole batch.
  const Indices at = unflatten(Dim::index(0, rows) * columns, shape);
  const auto start_in = [&](const Tensor& factor, const Dim& row) {
    const Shape sizes = to_shape(factor.shape());
    return offset_of(in_factor(sizes, at, row, 0), dense_strides(sizes));
  };
  const Dim a_start = start_in(a, at[at.size() - 2]);
  const Dim b_start = start_in(b, 0);

#pragma omp parallel for
  for (int64_t row = 0; row < rows; ++row) {
    const double* const left = a.values<double>().data() + a_start.evaluate({}, std::array{row});
    const double* const right = b.values<double>().data() + b_start.evaluate({}, std::array{row});
    double* const out = sums.values<double>().data() + row * columns;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < columns; ++column)
        out[column] += left[k] * right[k * columns + column];
    }
  }
  product.finish(sums, static_cast<int>(shape.size()) - 1, call);
}

}  // namespace camshaft::ops
