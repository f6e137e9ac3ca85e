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
  if (const auto* conv = op.as<ops::Conv>()) return ops::Conv{conv->window, conv->groups, product};
  return ops::MatMul{product};
}

/// The output axis along which the filters or the columns lie.
inline int column_axis(const Node& node) { return node.op.is<ops::Conv>() ? 1 : node.output()->rank() - 1; }
/// Of a product whose weights are constant.
inline int64_t columns_of(const Node& node) { return node.output()->shape()[column_axis(node)].value(); }

}  // namespace camshaft::passes
