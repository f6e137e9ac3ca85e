// What the rules of `lower_quantization` share. Codes are the integers or small floats that a Quantize gives
// and a Dequantize reads.
#pragma once

#include "ops/builder.h"
#include "ops/quantize.h"
#include "passes/rewriter.h"

namespace camshaft::passes {

/// Gives codes whose zero point is -128 or 128 the other signedness, in which it is 0.
void choose_signedness(Graph& graph);

/// quantize(dequantize(q))  ->  q, on one grid.
Value* cancel_requantization(const Site& site);
/// move(dequantize(q))  ->  dequantize(move(q)), for views, Concats, maxima, and Maps that only pick
/// elements.
Value* sink_dequantize(const Site& site);
/// quantize(move(x))  ->  move(quantize(x)), where nothing else reads what was moved.
Value* hoist_quantize(const Site& site);
/// A Pool that sums dequantised codes sums the codes.
Value* pool_codes(const Site& site);
/// A product of dequantised codes multiplies the codes, and scales the sum in its epilogue.
Value* multiply_codes(const Site& site);
/// An expression dequantises the codes itself, so that only they are stored.
Value* inline_dequantize(const Site& site);

/// `expr`, which loads the inputs of `owner`, made to load through `in`.
inline Expr loaded_through(ops::Operands& in, const Expr& expr, const Node& owner) {
  return rewrite(expr, [&](const Expr& e) {
    if (e.kind() != Expr::Kind::load) return e;
    return in.load(owner.inputs[e.slot()], std::vector(e.operands().begin(), e.operands().end()));
  });
}

}  // namespace camshaft::passes
