// Small aids to reading expressions.
#pragma once

#include <optional>
#include <unordered_set>

#include "ir/expr.h"

namespace camshaft::passes {

using ExprSet = std::unordered_set<Expr, Expr::Hash>;

inline std::optional<double> number_of(const Expr& expr) {
  const std::optional<Scalar> constant = expr.constant();
  return constant ? std::optional(value_as<double>(*constant)) : std::nullopt;
}

}  // namespace camshaft::passes
