#include "passes/fusion.h"

#include <algorithm>

#include "ir/queries.h"
#include "ops/attention.h"
#include "ops/pool.h"
#include "ops/product_of.h"
#include "ops/reduce.h"

namespace camshaft::passes {
namespace {

// Past these a kernel runs short of registers, and each further fusion would take longer to work out.
constexpr int most_operations = 160;
constexpr int most_loaded_inputs = 12;

// Costs, in additions.
constexpr double cost_of_round_trip = 32;  // Storing an element and loading it again.
constexpr double cost_of_step = 1 << 16;

Expr with_slot(const Expr& load, int slot) {
  if (slot == load.slot()) return load;
  return Expr::load(slot, load.type(), std::vector(load.operands().begin(), load.operands().end()));
}

/// Quotients, remainders, minima and maxima. They can double with each view that is inlined.
int operations_in(const Dim& dim) {
  int count = 0;
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind != Atom::Kind::symbol && atom->kind != Atom::Kind::index && atom->index_mask != 0)
        count += 1 + operations_in(atom->left) + operations_in(atom->right);
    }
  }
  return count;
}

int operations_in(const Op& op) {
  int count = 0;
  for (const Expr& expr : post_order(expressions_of(op)))
    count += expr.kind() == Expr::Kind::integer ? operations_in(expr.dim()) : 1;
  return count;
}

double cost_of(const Expr& expr) {
  if (expr.kind() == Expr::Kind::load) return 2;
  if (expr.kind() != Expr::Kind::call) return expr.kind() == Expr::Kind::cast ? 1 : 0;
  const Fn fn = expr.fn();
  if ((fn >= Fn::sqrt && fn <= Fn::atanh) || fn == Fn::power) return 16;
  return fn >= Fn::divide && fn <= Fn::modulo ? 4 : 1;
}

/// Of the intermediate tensors among `values`, which must all be alive while a node reads them.
double elements_held(const Site& site, std::vector<Value*> values) {
  std::ranges::sort(values, {}, &Value::id);
  values.erase(std::ranges::unique(values).begin(), values.end());
  double elements = 0;
  for (const Value* value : values) elements += value->producer != nullptr ? site.count(value->shape()) : 0;
  return elements;
}

}  // namespace

bool is_anchor(const Op& op) { return op.is<ops::Conv, ops::MatMul, ops::Pool, ops::Reduce>(); }

int own_inputs(const Op& op) {
  if (const ops::Product* product = ops::product_of(op)) return product->own_inputs();
  if (op.is<ops::Attention>()) return ops::Attention::own_inputs;
  return op.is<ops::Pool>() ? 1 : 0;
}

std::vector<Expr> loads_of(const Value* value, const Node& node, const Expr& root) {
  std::vector<Expr> loads = post_order(root);
  std::erase_if(loads, [&](const Expr& expr) {
    return expr.kind() != Expr::Kind::load || node.inputs[expr.slot()] != value;
  });
  return loads;
}

std::vector<Expr> loads_of(const Value* value, const Node& node) {
  std::vector<Expr> loads;
  for (const Expr& root : expressions_of(node.op))
    std::ranges::move(loads_of(value, node, root), std::back_inserter(loads));
  return loads;
}

bool reads_in_place(const Node& node, const Value* value) {
  if (value->shape() != node.output()->shape()) return false;
  const Indices at = counters(value->shape());
  const std::vector<Expr> loads = loads_of(value, node);
  return !loads.empty() &&
         std::ranges::all_of(loads, [&](const Expr& load) { return load.plain_indices() == at; });
}

Expr as_stored(const Expr& expr, DType dtype) { return is_float(dtype) ? expr : expr.cast_to(dtype); }

Expr Fusion::adopt(const Expr& expr, const Node& owner) {
  const auto first = static_cast<int>(inputs_.size());
  inputs_.insert(inputs_.end(), owner.inputs.begin(), owner.inputs.end());
  return rewrite(
      expr, [&](const Expr& e) { return e.kind() == Expr::Kind::load ? with_slot(e, first + e.slot()) : e; });
}

Expr Fusion::replace_loads(const Expr& expr, const Value* value,
                           const std::function<Expr(const Expr& load)>& replacement) const {
  return rewrite(expr, [&](const Expr& e) {
    return e.kind() == Expr::Kind::load && inputs_[e.slot()] == value ? replacement(e) : e;
  });
}

Value* Fusion::finish(const Site& site, const Op& op, const Node& absorbed) const {
  // An epilogue never shares a slot with a factor, which layout may hand over rounded or rearranged.
  const int own = own_inputs(op);
  std::vector<Value*> inputs(inputs_.begin(), inputs_.begin() + own);
  const auto renumber = [&](const Expr& expr) {
    if (expr.kind() != Expr::Kind::load) return expr;
    Value* value = inputs_[expr.slot()];
    auto found = std::find(inputs.begin() + own, inputs.end(), value);
    if (found == inputs.end()) found = inputs.insert(found, value);
    return with_slot(expr, static_cast<int>(found - inputs.begin()));
  };
  Op tidy = op.with_expressions([&](const Expr& root) { return rewrite(root, renumber); });
  if (std::ssize(inputs) - own > most_loaded_inputs || operations_in(tidy) > most_operations) return nullptr;
  if (site.graph().fuses_sparingly &&
      elements_held(site, inputs) >
          std::max(elements_held(site, site.node().inputs), elements_held(site, absorbed.inputs)))
    return nullptr;
  return site.replacement(std::move(tidy), std::move(inputs), &absorbed);
}

bool fit_together(const Node& a, const Node& b) {
  // One load goes, and a few more may turn out to be shared.
  constexpr int overlap = 4;
  return operations_in(a.op) + operations_in(b.op) <= most_operations + overlap;
}

bool is_worth_recomputing(const Site& site, const Node& map, double evaluations) {
  const double elements = site.count(map.output()->shape());
  if (evaluations <= elements) return true;
  double cost = 0;
  for (const Expr& expr : post_order(expressions_of(map.op))) cost += cost_of(expr);
  return (evaluations - elements) * cost <= elements * cost_of_round_trip + cost_of_step;
}

}  // namespace camshaft::passes
