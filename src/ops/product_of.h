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

}  // namespace camshaft::ops
