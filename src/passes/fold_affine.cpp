#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ops/map.h"
#include "ops/product_of.h"
#include "passes/fusion.h"
#include "passes/products.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

/// `scale * x + shift`. Without a scale it does not depend on x.
struct Affine {
  std::optional<Expr> scale;
  Expr shift;
};

std::optional<Affine> combine(Fn fn, const Affine& a, const Affine& b) {
  const Expr zero = Expr::literal(0.0F);
  switch (fn) {
    case Fn::negate: return Affine{-a.scale.value_or(zero), -a.shift};
    case Fn::add:
    case Fn::subtract:
      return Affine{call(fn, a.scale.value_or(zero), b.scale.value_or(zero)), call(fn, a.shift, b.shift)};
    case Fn::multiply:
      if (a.scale && b.scale) return std::nullopt;
      return Affine{a.scale ? *a.scale * b.shift : a.shift * b.scale.value_or(zero), a.shift * b.shift};
    case Fn::divide:
      if (b.scale) return std::nullopt;
      return Affine{a.scale.value_or(zero) / b.shift, a.shift / b.shift};
    default: return std::nullopt;
  }
}

/// The body of `map` as an affine function of `x`, if all else in it is known now and varies only with
/// `channel`.
std::optional<Affine> affine_form(const Node& map, const Value* x, const Dim& channel) {
  // Holds only the subexpressions that have such a form.
  std::unordered_map<Expr, Affine, Expr::Hash> forms;
  const auto is_known = [&](const Expr& expr) { return forms.contains(expr); };
  const auto is_fixed = [&](const Expr& expr) { return is_known(expr) && !forms.at(expr).scale; };

  const Expr& body = map.op.as<ops::Map>()->body;
  for (const Expr& expr : post_order(body)) {
    const std::span operands = expr.operands();
    if (expr.kind() == Expr::Kind::load && map.inputs[expr.slot()] == x) {
      forms.emplace(expr, Affine{Expr::literal(1.0F), Expr::literal(0.0F)});
    } else if (expr.kind() == Expr::Kind::integer && !expr.dim().is_constant() && expr.dim() != channel) {
      continue;
    } else if (std::ranges::all_of(operands, is_fixed)) {
      forms.emplace(expr, Affine{std::nullopt, expr});
    } else if (expr.kind() == Expr::Kind::call && std::ranges::all_of(operands, is_known)) {
      if (auto form = combine(expr.fn(), forms.at(operands.front()), forms.at(operands.back())))
        forms.emplace(expr, *std::move(form));
    }
  }
  return is_known(body) && !is_fixed(body) ? std::optional(forms.at(body)) : std::nullopt;
}

/// `expr` for each of the `channels` along `axis` of `map`'s output.
Tensor tabulate(const Expr& expr, const Node& map, int axis, int64_t channels) {
  Indices at(map.output()->rank(), 0);
  at[axis] = Dim::index(0, channels);
  std::vector<Tensor> inputs;
  for (const Value* input : map.inputs) inputs.push_back(input->constant.value_or(Tensor()));
  Tensor table(DType::f32, {channels});
  evaluate_nest({.shape = {channels}, .body = expr.at(at)}, {inputs, std::span(&table, 1)});
  return table;
}

/// False for NaN too.
bool all_within(const Tensor& tensor, float limit) {
  int beyond = 0;
  for (const float value : tensor.values<float>()) beyond |= static_cast<int>(!(std::abs(value) <= limit));
  return beyond == 0;
}

/// Multiplies a convolution's filters, which are its weights' first axis, or a matrix's columns.
Tensor scaled(const Tensor& weights, std::span<const float> scale, bool by_filter) {
  const Tensor wide = weights.converted(DType::f32);
  Tensor result(DType::f32, weights.shape());
  const std::span<const float> from = wide.values<float>();
  const std::span<float> to = result.values<float>();
  const size_t run = by_filter ? from.size() / scale.size() : scale.size();
  for (size_t start = 0; start < from.size(); start += run) {
    if (by_filter) {
      const float factor = scale[start / run];
      for (size_t k = 0; k < run; ++k) to[start + k] = from[start + k] * factor;
    } else {
      for (size_t k = 0; k < run; ++k) to[start + k] = from[start + k] * scale[k];
    }
  }
  return result;
}

/// The one input of `map` that is not a constant, if it is a bare product of floats that nothing else reads.
const Node* bare_product_before(const Node& map) {
  const auto varies = [](const Value* input) { return !input->constant; };
  if (std::ranges::count_if(map.inputs, varies) != 1) return nullptr;
  const Value* x = *std::ranges::find_if(map.inputs, varies);
  const ops::Product* product = x->producer != nullptr ? ops::product_of(x->producer->op) : nullptr;
  if (product == nullptr || product->has_epilogue() || multiplies_codes(*x->producer) ||
      arithmetic_type(product->operands) != DType::f32)
    return nullptr;
  if (product->has_bias && !x->producer->inputs[2]->constant) return nullptr;
  return x->only_user() != nullptr && reads_in_place(map, x) ? x->producer : nullptr;
}

}  // namespace

Value* fold_affine(const Site& site) {
  const Node& map = site.node();
  const Node* node = map.op.is<ops::Map>() ? bare_product_before(map) : nullptr;
  if (node == nullptr) return nullptr;
  const int axis = column_axis(*node);
  const Dim& channels = site.output()->shape()[axis];
  if (!channels.is_constant() || channels == 0) return nullptr;
  const std::optional<Affine> form = affine_form(map, node->output(), Dim::index(axis, channels));
  if (!form) return nullptr;

  constexpr float finite = std::numeric_limits<float>::max();
  ops::Product product = *ops::product_of(node->op);
  const Tensor scale = tabulate(form->scale.value(), map, axis, channels.value());
  Tensor bias = tabulate(form->shift, map, axis, channels.value());
  if (product.has_bias) {
    const Tensor carried = scaled(node->inputs[2]->constant.value(), scale.values<float>(), false);
    std::ranges::transform(bias.values<float>(), carried.values<float>(), bias.values<float>().begin(),
                           std::plus());
  }
  if (!all_within(scale, finite) || !all_within(bias, finite)) return nullptr;

  Value* weights = node->inputs[1];
  if (std::ranges::count(scale.values<float>(), 1.0F) != scale.size()) {
    // Shared weights would have to be stored once more for each reader.
    if (!weights->constant || weights->users.size() != 1) return nullptr;
    Tensor folded = scaled(*weights->constant, scale.values<float>(), node->op.is<ops::Conv>());
    if (!all_within(folded, product.operands == DType::f16 ? Half::largest : finite)) return nullptr;
    // Weights that a scale shrinks so far would lose their digits in FP16, or keep the product in FP32.
    constexpr float faint = 0x1p-10F;
    if (all_within(folded, faint) && all_within(scale, 0.5F)) return nullptr;
    weights = site.graph().add_constant(std::move(folded));
  }
  product.has_bias = true;
  return site.replacement(with_product(node->op, product),
                          {node->inputs[0], weights, site.graph().add_constant(std::move(bias))}, node);
}

}  // namespace camshaft::passes
