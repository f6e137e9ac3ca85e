#include <algorithm>

#include "ops/builder.h"
#include "ops/conv.h"
#include "ops/map.h"
#include "ops/views.h"
#include "passes/fusion.h"
#include "passes/products.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

/// Whether layout can be expected to write `x` straight into a Concat, and to leave the next part aligned.
bool joins_for_free(const Value* x) {
  constexpr int64_t channels_per_vector = 8;
  const auto is_concat = [](const Node* user) { return user->op.is<ops::Concat>(); };
  return x->producer != nullptr && (is_anchor(x->producer->op) || x->producer->op.is<ops::Map>()) &&
         x->output_uses == 0 && std::ranges::none_of(x->users, is_concat) &&
         x->shape()[1] % channels_per_vector == 0;
}

/// Whether `term` comes from a plain Conv that can be dissolved into another.
bool is_mergeable(const Node& sum, const Value* term) {
  const auto* conv = made_by<ops::Conv>(term);
  if (conv == nullptr || conv->groups != 1 || conv->product.has_epilogue() ||
      !is_float(conv->product.operands) || multiplies_codes(*term->producer))
    return false;
  const auto is_private = [](const Value* input) { return input->constant && input->users.size() == 1; };
  const std::span inputs = term->producer->inputs;
  return term->only_user() != nullptr && term->shape() == sum.output()->shape() &&
         joins_for_free(inputs[0]) && std::ranges::all_of(inputs.subspan(1), is_private);
}

bool slide_alike(const Node& a, const Node& b) {
  const ops::Conv& first = *a.op.as<ops::Conv>();
  const ops::Conv& second = *b.op.as<ops::Conv>();
  TensorType input = a.inputs[0]->type;
  input.shape[1] = b.inputs[0]->shape()[1];
  return first.window == second.window && first.product.operands == second.product.operands &&
         input == b.inputs[0]->type && a.inputs[0] != b.inputs[0];
}

/// Null if neither has one.
Value* summed_bias(ops::Builder& builder, const Node& a, const Node& b) {
  std::vector<Value*> biases(a.inputs.begin() + 2, a.inputs.end());
  biases.insert(biases.end(), b.inputs.begin() + 2, b.inputs.end());
  if (biases.size() < 2) return biases.empty() ? nullptr : biases[0];
  const TensorType type = {arithmetic_type(biases[0]->dtype()), biases[0]->shape()};
  const Indices at = counters(type.shape);
  return builder.add(ops::Map{type, Expr::load(0, type.dtype, at) + Expr::load(1, type.dtype, at)}, biases);
}

}  // namespace

Value* merge_summed_convs(const Site& site) {
  Node& sum = site.node();
  const auto* map = sum.op.as<ops::Map>();
  if (map == nullptr || sum.inputs.size() != 2 || !is_float(map->type.dtype)) return nullptr;
  const Indices at = counters(map->type.shape);
  if (map->body != Expr::load(0, map->type.dtype, at) + Expr::load(1, map->type.dtype, at)) return nullptr;
  if (!is_mergeable(sum, sum.inputs[0]) || !is_mergeable(sum, sum.inputs[1])) return nullptr;
  const Node& a = *sum.inputs[0]->producer;
  const Node& b = *sum.inputs[1]->producer;
  if (!slide_alike(a, b)) return nullptr;

  ops::Builder builder(site.graph(), {}, &sum);
  ops::Conv conv = *a.op.as<ops::Conv>();
  Value* weights =
      builder.concat({builder.cast(a.inputs[1], arithmetic_type(conv.product.operands)), b.inputs[1]}, 1);
  std::vector<Value*> inputs = {builder.concat({a.inputs[0], b.inputs[0]}, 1), weights};
  if (Value* bias = summed_bias(builder, a, b)) inputs.push_back(bias);
  conv.product.has_bias = inputs.size() > 2;
  Value* result = site.add(std::move(conv), std::move(inputs), std::array<const Node*, 3>{&a, &b, &sum});
  result->type.dtype = site.output()->dtype();
  return result;
}

}  // namespace camshaft::passes
