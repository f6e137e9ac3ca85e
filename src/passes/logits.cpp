#include "passes/logits.h"

#include <algorithm>
#include <ranges>

#include "ops/map.h"
#include "ops/product_of.h"
#include "ops/reduce.h"
#include "ops/views.h"

namespace camshaft::passes {
namespace {

/// In order: each needs all that the one before it does.
enum class Role : uint8_t { none, logit, term };

/// A softmax subtracts its own peak, which does not count.
bool shifts(std::span<const Expr> roots, bool is_softmax) {
  return std::ranges::any_of(post_order(roots), [&](const Expr& expr) {
    if (!is_float(expr.type()) || !(expr.is_call(Fn::add) || expr.is_call(Fn::subtract))) return false;
    return !is_softmax || expr.operands()[1].kind() != Expr::Kind::result;
  });
}

std::vector<Expr> exponents_in(const Nest& nest) {
  std::vector<Expr> exponents;
  for (const Expr& expr : post_order(nest.expressions())) {
    if (expr.is_call(Fn::exp)) exponents.push_back(expr.operands()[0]);
  }
  return exponents;
}

}  // namespace

std::vector<bool> find_shifted_logits(const Graph& graph) {
  std::vector<Role> roles(graph.value_count(), Role::none);
  std::vector<bool> shifted(graph.value_count());
  const auto assign = [&](const Value* value, Role role) {
    roles[value->id] = std::max(roles[value->id], role);
  };
  const auto assign_loads = [&](const Node& node, std::span<const Expr> roots, Role role) {
    for (const Expr& expr : post_order(roots)) {
      if (expr.kind() == Expr::Kind::load && is_float(expr.type())) assign(node.inputs[expr.slot()], role);
    }
  };

  for (const Node& node : std::views::reverse(graph.nodes())) {
    const int id = node.output()->id;
    if (const auto* reduce = node.op.as<ops::Reduce>()) {
      const std::vector<Expr> exponents = exponents_in(reduce->loops);
      assign_loads(node, exponents, shifts(exponents, true) ? Role::term : Role::logit);
      shifted[id] = roles[id] == Role::term;
    }
    if (roles[id] == Role::none) continue;

    if (const ops::Product* product = ops::product_of(node.op)) {
      const std::span epilogue(&product->epilogue, 1);
      shifted[id] = shifts(epilogue, false);
      assign_loads(node, epilogue, shifted[id] ? Role::term : Role::logit);
    } else if (const auto* map = node.op.as<ops::Map>()) {
      const std::span body(&map->body, 1);
      shifted[id] = roles[id] == Role::term || shifts(body, false);
      assign_loads(node, body, shifted[id] ? Role::term : Role::logit);
    } else if (ops::is_view(node.op) || node.op.is<ops::Concat>()) {
      shifted[id] = roles[id] == Role::term && !ops::is_view(node.op);
      for (const Value* input : node.inputs) assign(input, roles[id]);
    }
  }
  return shifted;
}

}  // namespace camshaft::passes
