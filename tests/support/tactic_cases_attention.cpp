#include <limits>

#include "ops/attention.h"
#include "support/tactic_cases.h"

namespace camshaft::testing {
namespace {

using Zeroes = ops::Attention::Zeroes;

/// `[batch, heads, tokens, width]`, as a part of what one product makes of all heads.
plan::Operand by_token(Shape shape) { return padded({DType::f16, std::move(shape)}, {0, 2, 1, 3}, 8); }

/// Keys are `[batch, heads, width, tokens]`.
plan::Operand keys_by_token(Shape shape) { return padded({DType::f16, std::move(shape)}, {0, 3, 1, 2}); }

}  // namespace

void add_attention_cases(Cases& cases) {
  const Expr product = Expr::result();
  const Expr hidden = Expr::literal(-std::numeric_limits<float>::infinity());
  cases.push_back(
      make_case("attention_plain", ops::Attention{product * 0.5},
                {by_token({2, 2, 70, 64}), keys_by_token({2, 2, 64, 197}), by_token({2, 2, 197, 64})},
                by_token({2, 2, 70, 64})));

  // The heads share their keys, whose width fills no whole vector. The first queries see nothing.
  const Indices at = counters(Shape{1, 3, 37, 129});
  const Expr causal = select(Expr(at[3]) <= Expr(at[2] * 4 - 9), product, hidden);
  const Expr gate = Expr::load(3, DType::f32, counters(Shape{1, 3, 37, 21}));
  cases.push_back(make_case("attention_causal", ops::Attention{causal, Zeroes::hidden, Expr::result() * gate},
                            {by_token({1, 3, 37, 20}), keys_by_token({1, 1, 20, 129}),
                             by_token({1, 1, 129, 21}), row_major(DType::f32, {1, 3, 37, 21})},
                            row_major(DType::f32, {1, 3, 37, 21})));

  // Whole tiles of keys are hidden from the early queries, and three heads share each set.
  const Dim tokens = Dim::symbol(0, "tokens");
  const Indices place = counters(Shape{2, 3, tokens, tokens + 5});
  const Expr earlier = select(Expr(place[3]) < Expr(place[2] + 6), product * 2, hidden);
  cases.push_back(make_case(
      "attention_causal_tiles", ops::Attention{earlier},
      {by_token({2, 3, tokens, 16}), keys_by_token({2, 1, 16, tokens + 5}), by_token({2, 1, tokens + 5, 72})},
      by_token({2, 3, tokens, 72}), {{1}, {270}}));

  // A mask of the lowest float, which with one key covers some rows whole.
  const Dim queries = Dim::symbol(0, "queries");
  const Dim keys = Dim::symbol(1, "keys");
  const Expr entry = Expr::load(3, DType::f32, counters(Shape{queries, keys}, 2));
  const Expr masked =
      product * 0.25 + (entry < 0.0).cast_to(DType::f32) * std::numeric_limits<float>::lowest();
  cases.push_back(make_case("attention_open_sizes", ops::Attention{masked},
                            {by_token({1, 2, queries, 128}), keys_by_token({1, 2, 128, keys}),
                             by_token({1, 2, keys, 128}), row_major(DType::f32, {queries, keys})},
                            by_token({1, 2, queries, 128}), {{0, 3}, {3, 0}, {9, 1}, {1, 128}, {33, 67}}));

  // A bias for each head and a mask for each window, in sizes that fill no block.
  const Indices pair = counters(Shape{4, 3, 49, 75});
  const Expr biased = product + Expr::load(3, DType::f32, Indices{0, pair[1], pair[2], pair[3]}) +
                      Expr::load(4, DType::f16, Indices{pair[0] % 2, pair[2], pair[3]});
  cases.push_back(
      make_case("attention_tables", ops::Attention{biased},
                {by_token({4, 3, 49, 32}), keys_by_token({4, 3, 32, 75}), by_token({4, 3, 75, 32}),
                 random_constant(DType::f32, {1, 3, 49, 75}), random_constant(DType::f16, {2, 49, 75})},
                by_token({4, 3, 49, 32})));

  // Some rows have a score that is not a number.
  const Expr spoilt = product + call(Fn::sqrt, Expr::load(3, DType::f32, counters(Shape{17, 5})) + 0.9);
  cases.push_back(make_case("attention_undefined_rows", ops::Attention{spoilt, Zeroes::undefined},
                            {row_major(DType::f16, {17, 8}), padded({DType::f16, {8, 5}}, {1, 0}),
                             row_major(DType::f16, {5, 16}), row_major(DType::f32, {17, 5})},
                            row_major(DType::f16, {17, 16})));
}

}  // namespace camshaft::testing
