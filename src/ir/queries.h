// Small questions about sizes, expressions, primitives and constants, which several layers ask.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "ir/expr.h"
#include "ir/op.h"
#include "ir/scalar.h"

namespace camshaft {

using ExprSet = std::unordered_set<Expr, Expr::Hash>;

inline std::optional<double> number_of(const Expr& expr) {
  const std::optional<Scalar> constant = expr.constant();
  return constant ? std::optional(value_as<double>(*constant)) : std::nullopt;
}

inline bool uses_symbols(const Dim& dim) {
  bool uses = false;
  dim.for_each_symbol([&](int /*number*/) { uses = true; });
  return uses;
}

/// Those that `Op::with_expressions` would change.
inline std::vector<Expr> expressions_of(const Op& op) {
  std::vector<Expr> roots;
  std::ignore = op.with_expressions([&](const Expr& root) { return roots.emplace_back(root); });
  return roots;
}

/// What fills a tensor whose elements all have the same bits. An empty one has none.
inline std::optional<Scalar> repeated_element(const Tensor& tensor) {
  const std::span bytes(tensor.data(), tensor.bytes());
  const size_t width = size_of(tensor.dtype());
  if (bytes.empty() || !std::ranges::equal(bytes.subspan(width), bytes.first(bytes.size() - width)))
    return std::nullopt;
  return read_element(tensor, 0);
}

}  // namespace camshaft
