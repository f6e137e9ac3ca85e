#include "cpu/dataflow.h"

#include <algorithm>
#include <unordered_map>

#include "cpu/routines.h"
#include "cpu/streamline.h"
#include "ir/saturation.h"

namespace camshaft::cpu {
namespace {

using Kind = Operation::Kind;
constexpr int absent = Operation::absent;

/// Turns one expression without symbols into operations.
class Lowering {
 public:
  Lowering(std::span<const plan::Operand> inputs, size_t loops) : inputs_(inputs), loops_(loops) {}

  Expression lower(const Expr& root) && {
    value_of(root);
    return std::move(operations_);
  }

 private:
  /// A linear form, plus an operation for whatever is not linear.
  struct Sum {
    Linear linear;
    int rest = absent;
  };

  int emit(Operation operation) {
    operations_.push_back(std::move(operation));
    return static_cast<int>(operations_.size()) - 1;
  }

  int emit_call(Fn fn, int a, int b, DType type = DType::i64) {
    return emit({.kind = Kind::call, .type = type, .operands = {a, b, absent}, .fn = fn});
  }

  int emit_conversion(int value, DType type) {
    if (operations_[value].type == type) return value;
    return emit({.kind = Kind::convert, .type = type, .operands = {value, absent, absent}});
  }

  /// Goes bottom up, so that a long chain of expressions needs no deep recursion.
  int value_of(const Expr& root) {
    if (const auto known = values_.find(root); known != values_.end()) return known->second;
    for (const Expr& expr : post_order(root)) {
      if (expr.kind() != Expr::Kind::integer || expr == root) define(expr);
    }
    return values_.at(root);
  }

  void define(const Expr& expr) {
    if (!values_.contains(expr)) values_.emplace(expr, translate(expr));
  }

  int translate(const Expr& expr) {
    if (const std::optional<Scalar> constant = expr.constant())
      return emit({.type = expr.type(), .scalar = *constant});
    switch (expr.kind()) {
      case Expr::Kind::integer: return translate_integer(expr.dim());
      case Expr::Kind::load: return translate_load(expr);
      case Expr::Kind::result: return emit({.kind = Kind::result, .type = expr.type(), .slot = expr.slot()});
      case Expr::Kind::cast: return emit_conversion(translate_cast(expr), expr.type());
      default: return translate_call(expr);
    }
  }

  /// Gives the value in the cast's target type.
  int translate_cast(const Expr& cast) {
    std::optional<Expr> x = is_byte(cast.target()) ? saturated_operand(cast) : std::nullopt;
    if (!x) return emit_conversion(value_of(cast.operands()[0]), cast.target());

    // A ReLU or a clip only moves the limits.
    Expr least = Expr::number(limits_of(cast.target()).first, DType::f32);
    Expr most = Expr::number(limits_of(cast.target()).second, DType::f32);
    while (x->is_call(Fn::max) || x->is_call(Fn::min)) {
      const Expr bound = x->operands()[1];
      if (!bound.constant() && (bound.kind() != Expr::Kind::load || bound.index_mask() != 0)) break;
      (x->is_call(Fn::max) ? least : most) = min(max(bound, least), most);
      x = Expr(x->operands()[0]);
    }
    return emit({.kind = Kind::saturate,
                 .type = cast.target(),
                 .operands = {value_of(*x), value_of(least), value_of(most)}});
  }

  int translate_call(const Expr& expr) {
    Operation call = {.kind = Kind::call, .type = expr.type(), .fn = expr.fn()};
    const std::optional<Scalar> last = expr.operands().back().constant();
    if (expr.is_call(Fn::power) && last && value_as<double>(*last) == 3) {  // As in GELU's approximation.
      const int x = value_of(expr.operands()[0]);
      return emit_call(Fn::multiply, emit_call(Fn::multiply, x, x, call.type), x, call.type);
    }
    for (size_t i = 0; i < expr.operands().size(); ++i) call.operands.at(i) = value_of(expr.operands()[i]);
    return emit(std::move(call));
  }

  int translate_load(const Expr& load) {
    const plan::Operand& input = inputs_[load.slot()];
    const auto [offset, valid] = plan::access_of(load, input);
    if (valid.constant() == Scalar(false))
      return emit({.type = load.type(), .scalar = cast(false, load.type())});
    Sum address = zero();
    add_to(address, offset);
    const int guard = valid.constant() ? absent : value_of(valid);
    return emit({.kind = Kind::load,
                 .type = load.type(),
                 .operands = {address.rest, guard, absent},
                 .linear = address.linear,
                 .slot = load.slot(),
                 .stored = input.dtype(),
                 .constant = input.constant ? input.constant->data() : nullptr});
  }

  int translate_integer(const Dim& dim) {
    if (const Atom* atom = dim.as_atom(); atom != nullptr && atom->kind != Atom::Kind::index)
      return translate_atom(*atom);
    Sum sum = zero();
    add_to(sum, dim);
    const bool all_rest = sum.linear.constant == 0 && sum.linear.steps == zero().linear.steps;
    if (!all_rest) add_rest(sum, emit({.kind = Kind::linear, .type = DType::i64, .linear = sum.linear}));
    return sum.rest;
  }

  int translate_atom(const Atom& atom) {
    const int a = value_of(atom.left);
    const int b = value_of(atom.right);
    switch (atom.kind) {
      case Atom::Kind::minimum: return emit_call(Fn::min, a, b);
      case Atom::Kind::maximum: return emit_call(Fn::max, a, b);
      case Atom::Kind::remainder: return emit_call(Fn::modulo, a, b);
      default:  // A quotient rounds down, where `divide` truncates.
        if (atom.left.range().least >= 0) return emit_call(Fn::divide, a, b);
        return emit_call(Fn::divide, emit_call(Fn::subtract, a, emit_call(Fn::modulo, a, b)), b);
    }
  }

  [[nodiscard]] Sum zero() const { return {{0, std::vector<int64_t>(loops_)}}; }

  void add_rest(Sum& sum, int value) {
    sum.rest = sum.rest == absent ? value : emit_call(Fn::add, sum.rest, value);
  }

  void add_to(Sum& sum, const Dim& dim) {
    sum.linear.constant += dim.constant_part();
    for (const Term& term : dim.terms()) {
      if (term.factors.size() == 1 && term.factors[0]->kind == Atom::Kind::index) {
        sum.linear.steps[term.factors[0]->number] += term.coefficient;
        continue;
      }
      int product = term.coefficient == 1 ? absent : value_of(Dim(term.coefficient));
      for (const AtomPtr& atom : term.factors) {
        const int factor = value_of(Dim::of(atom));
        product = product == absent ? factor : emit_call(Fn::multiply, product, factor);
      }
      add_rest(sum, product);
    }
  }

  void add_to(Sum& sum, const Expr& offset) {
    if (offset.kind() == Expr::Kind::integer) {
      add_to(sum, offset.dim());
    } else if (offset.is_call(Fn::add) && offset.operands()[1].kind() == Expr::Kind::integer) {
      add_to(sum, offset.operands()[1].dim());
      add_rest(sum, value_of(offset.operands()[0]));
    } else {
      add_rest(sum, value_of(offset));
    }
  }

  std::span<const plan::Operand> inputs_;
  size_t loops_;
  Expression operations_;
  std::unordered_map<Expr, int, Expr::Hash> values_;
};

std::vector<Linear*> linear_forms(Dataflow& flow) {
  std::vector<Linear*> forms = {&flow.output};
  for (Expression& expression : flow.expressions) {
    for (Operation& operation : expression) {
      if (!operation.linear.steps.empty()) forms.push_back(&operation.linear);
    }
  }
  return forms;
}

}  // namespace

LoopSet Dataflow::loops_with(Loop::Role role) const {
  LoopSet set = 0;
  for (int loop = 0; loop < std::ssize(loops); ++loop) set |= loops[loop].role == role ? only(loop) : 0;
  return set;
}

std::vector<LoopSet> Dataflow::dependences(const Expression& expression) const {
  std::vector<LoopSet> sets;
  for (const Operation& operation : expression) {
    LoopSet set = operation.kind == Kind::result ? loops_with(Loop::Role::outer) : 0;
    for (int loop = 0; loop < std::ssize(operation.linear.steps); ++loop)
      set |= operation.linear.steps[loop] != 0 ? only(loop) : 0;
    for (const int operand : operation.operands) set |= operand == absent ? 0 : sets[operand];
    sets.push_back(set);
  }
  return sets;
}

Dataflow make_dataflow(const Nest& nest, std::span<const plan::Operand> inputs, const plan::Operand& output,
                       const Sizes& sizes) {
  Dataflow flow = {.output = {0, evaluate(output.strides, sizes)}, .output_type = output.dtype()};
  for (const int64_t extent : evaluate(nest.extents(), sizes))
    flow.loops.push_back(
        {extent, std::ssize(flow.loops) < nest.rank() ? Loop::Role::outer : Loop::Role::window});
  for (const int axis : nest.across) flow.loops[axis].role = Loop::Role::across;
  flow.output.steps.resize(flow.loops.size());

  std::vector<plan::Operand> sized;
  for (const plan::Operand& input : inputs) sized.push_back(at_sizes(input, sizes));
  for (const Statistic& statistic : nest.statistics) flow.reductions.push_back(statistic.reduction);
  for (const Expr& expr : nest.expressions())
    flow.expressions.push_back(Lowering(sized, flow.loops.size()).lower(at_sizes(expr, sizes)));
  streamline(flow);
  return flow;
}

bool merge_loop(Dataflow& flow, int outer, int inner) {
  const std::vector<Linear*> forms = linear_forms(flow);
  const auto continues = [&](const Linear* form) {
    return form->steps[outer] == form->steps[inner] * flow.loops[inner].extent;
  };
  if (flow.loops[outer].extent != 1 &&
      (flow.loops[outer].role != flow.loops[inner].role || !std::ranges::all_of(forms, continues)))
    return false;
  flow.loops[inner].extent *= flow.loops[outer].extent;
  flow.loops.erase(flow.loops.begin() + outer);
  for (Linear* form : forms) form->steps.erase(form->steps.begin() + outer);
  return true;
}

void merge_loops(Dataflow& flow) {
  // A loop that joins another leaves that one longer, so a chain merges in any order.
  for (int outer = static_cast<int>(flow.loops.size()) - 1; outer >= 0; --outer) {
    for (int inner = 0; inner < std::ssize(flow.loops); ++inner) {
      if (inner != outer && merge_loop(flow, outer, inner)) break;
    }
  }
}

Dim at_sizes(const Dim& dim, const Sizes& sizes) {
  if (sizes.empty()) return dim;
  return dim.substitute([&](const Atom& atom) -> std::optional<Dim> {
    return atom.kind == Atom::Kind::symbol ? std::optional<Dim>(sizes.at(atom.number)) : std::nullopt;
  });
}

Expr at_sizes(const Expr& expr, const Sizes& sizes) {
  if (sizes.empty()) return expr;
  return rewrite(
      expr, [&](const Expr& e) { return e.kind() == Expr::Kind::integer ? at_sizes(e.dim(), sizes) : e; });
}

plan::Operand at_sizes(plan::Operand operand, const Sizes& sizes) {
  operand.type.shape = to_shape(evaluate(operand.shape(), sizes));
  operand.strides = to_shape(evaluate(operand.strides, sizes));
  return operand;
}

}  // namespace camshaft::cpu
