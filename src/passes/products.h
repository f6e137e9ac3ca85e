// Treats convolution and matrix product alike.
#pragma once

#include "ir/graph.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/product_of.h"

namespace camshaft::passes {

/// Whether it is a product of 8-bit factors.
inline bool multiplies_codes(const Node& node) {
  const ops::Product* product = ops::product_of(node.op);
  return product != nullptr && size_of(product->operands) == 1;
}

inline Op with_product(const Op& op, const ops::Product& product) {
  if (op.is<ops::MatMul>()) return ops::MatMul{product};
  ops::Conv conv = *op.as<ops::Conv>();
  conv.product = product;
  return conv;
}

inline int column_axis(const Node& node) { return ops::column_axis(node.op, node.output()->rank()); }
/// Of a product whose weights are constant.
inline int64_t columns_of(const Node& node) { return node.output()->shape()[column_axis(node)].value(); }

}  // namespace camshaft::passes
