#pragma once

#include "ir/op.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace camshaft::ops {

/// Null unless `op` is a Conv or a MatMul.
inline const Product* product_of(const Op& op) {
  if (const auto* conv = op.as<Conv>()) return &conv->product;
  const auto* matmul = op.as<MatMul>();
  return matmul != nullptr ? &matmul->product : nullptr;
}

/// The axis of a product's or a pool's output along which its filters, columns or channels lie.
inline int column_axis(const Op& op, int rank) { return op.is<MatMul>() ? rank - 1 : 1; }

}  // namespace camshaft::ops
