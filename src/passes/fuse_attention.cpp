#include <algorithm>

#include "ir/origins.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/views.h"
#include "passes/fusion.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

using Zeroes = ops::Attention::Zeroes;

/// Where the element `at` of `from` lies in `to`, if the two are the same matrices with their batch divided
/// into other axes.
std::optional<Indices> in_other_batch(const Indices& at, std::span<const Dim> from, std::span<const Dim> to) {
  if (std::min(from.size(), to.size()) < 2 || !std::ranges::equal(from.last(2), to.last(2)) ||
      product(from) != product(to))
    return std::nullopt;
  const size_t axes = from.size() - 2;
  Indices moved = unflatten(offset_of(std::span(at).first(axes), dense_strides(from.first(axes))),
                            to.first(to.size() - 2));
  moved.insert(moved.end(), at.end() - 2, at.end());
  return moved;
}

/// An element of a tensor, in terms of the counters of the attention's scores.
struct Element {
  const Value* value;
  Indices at;

  /// The same element before any Reshapes of the batch, if nothing else reads it on the way.
  [[nodiscard]] std::optional<Element> origin() const {
    if (value->only_user() == nullptr || value->producer == nullptr) return std::nullopt;
    if (made_by<ops::Reshape>(value) == nullptr) return *this;
    const Value* input = value->producer->inputs[0];
    const std::optional<Indices> before = in_other_batch(at, value->shape(), input->shape());
    return before ? Element{input, *before}.origin() : std::nullopt;
  }

  [[nodiscard]] bool keeps_place_in(const Shape& scores) const {
    return at == in_other_batch(counters(scores), scores, value->shape());
  }
};

/// A product of two activations.
const ops::MatMul* as_product_in(DType operands, const Node& node) {
  const auto* matmul = node.op.as<ops::MatMul>();
  const bool suits = matmul != nullptr && matmul->product.operands == operands && !matmul->product.has_bias &&
                     !node.inputs[0]->constant && !node.inputs[1]->constant &&
                     node.inputs[0]->rank() == node.inputs[1]->rank();
  return suits ? matmul : nullptr;
}

bool is_head_width(const Dim& width) {
  return width.is_constant() && proven_less(0, width) && proven_at_most(width, ops::Attention::widest);
}

/// Nothing unless `node` is a softmax along its last axis. It may be rounded, but only to `operands`.
std::optional<Zeroes> softmax_kind(const Node& node, DType operands) {
  const auto* reduce = node.op.as<ops::Reduce>();
  if (reduce == nullptr || reduce->loops.statistics.size() != 2) return std::nullopt;
  if (operands == DType::f32 && node.output()->dtype() != operands) return std::nullopt;
  Nest loops = reduce->loops;
  if (loops.body.kind() == Expr::Kind::cast && loops.body.target() == operands)
    loops.body = Expr(loops.body.operands()[0]);
  const Expr& scores = loops.statistics[0].element;
  if (scores.type() != DType::f32) return std::nullopt;
  for (const Zeroes zeroes : {Zeroes::none, Zeroes::hidden, Zeroes::undefined}) {
    if (ops::Attention::weights(loops.shape, scores, zeroes).str() == loops.str()) return zeroes;
  }
  return std::nullopt;
}

/// The product that a softmax reads each element of once, and how it loads it.
std::optional<std::pair<Element, Value*>> find_scores(const Node& softmax, const Expr& scores,
                                                      const Shape& shape, DType operands) {
  for (Value* input : softmax.inputs) {
    const std::vector<Expr> loads = loads_of(input, softmax, scores);
    const std::optional<Indices> at = loads.size() == 1 ? loads[0].plain_indices() : std::nullopt;
    const std::optional<Element> products = at ? Element{input, *at}.origin() : std::nullopt;
    if (products && as_product_in(operands, *products->value->producer) != nullptr &&
        products->keeps_place_in(shape))
      return std::pair(*products, input);
  }
  return std::nullopt;
}

Value* fuse_attention_in(DType operands, const Site& site) {
  const Node& second = site.node();
  const ops::MatMul* weighing = as_product_in(operands, second);
  if (weighing == nullptr || !is_head_width(site.output()->shape().back())) return nullptr;
  const Shape& shape = second.inputs[0]->shape();
  const std::span batch = std::span(shape).first(shape.size() - 2);
  if (!std::ranges::equal(batch, std::span(site.output()->shape()).first(batch.size())) ||
      !loads_of(second.inputs[0], second).empty() || second.inputs[0] == second.inputs[1])
    return nullptr;

  const std::optional<Element> weights = Element{second.inputs[0], counters(shape)}.origin();
  if (!weights || !weights->keeps_place_in(shape)) return nullptr;
  const Node& softmax = *weights->value->producer;
  const std::optional<Zeroes> zeroes = softmax_kind(softmax, operands);
  if (!zeroes) return nullptr;
  const Expr scores = softmax.op.as<ops::Reduce>()->loops.statistics[0].element.at(weights->at);
  const auto found = find_scores(softmax, scores, shape, operands);
  if (!found) return nullptr;
  const auto& [products, loaded] = *found;
  const Node& first = *products.value->producer;
  if (!is_head_width(first.inputs[0]->shape().back())) return nullptr;

  // Where the batch was divided differently, the queries and keys follow suit, unless one is repeated.
  std::vector<Value*> factors = {first.inputs[0], first.inputs[1], second.inputs[1]};
  const std::span own = std::span(factors).first(products.value->shape() == shape ? 0 : 2);
  const auto in_batch = [&](const Value* factor) {
    Shape divided(batch.begin(), batch.end());
    divided.insert(divided.end(), factor->shape().end() - 2, factor->shape().end());
    return divided;
  };
  if (std::ranges::any_of(own, [&](const Value* x) { return product(in_batch(x)) != product(x->shape()); }))
    return nullptr;
  for (Value*& factor : own) factor = site.add(ops::Reshape{in_batch(factor)}, {factor}, {});

  Node parts = {.op = second.op, .inputs = factors, .origins = first.origins};
  add_origins(parts.origins, softmax.origins);
  Fusion fusion(parts);
  const Expr stored = as_stored(first.op.as<ops::MatMul>()->product.epilogue, products.value->dtype());
  Expr placed = fusion.adopt(stored.at(products.at), first);
  const ops::Attention attention = {
      .score = fusion.replace_loads(fusion.adopt(scores, softmax), loaded,
                                    [&](const Expr& /*load*/) { return placed; }),
      .zeroes = *zeroes,
      .epilogue = fusion.adopt(weighing->product.epilogue, second),
      .operands = operands};
  Value* const fused = fusion.finish(site, attention, parts);
  if (fused != nullptr) return fused;
  for (const Value* unused : own) site.graph().erase(*unused->producer);
  return nullptr;
}

}  // namespace

Value* fuse_attention(const Site& site) { return fuse_attention_in(DType::f16, site); }
Value* fuse_wide_attention(const Site& site) { return fuse_attention_in(DType::f32, site); }

}  // namespace camshaft::passes
