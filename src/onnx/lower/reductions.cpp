#include <limits>

#include "ir/saturation.h"
#include "onnx/lower/statistics.h"
#include "onnx/operators.h"
#include "ops/determinant.h"
#include "ops/scan.h"

namespace camshaft::onnx {
namespace {

Results reduce_by(Site& site, const Formula& formula) {
  Value* x = site.input(0);
  const Integers given = site.integers_or_input("axes", 1).value_or(Integers{});
  const bool sweeps_all = !site.flag("noop_with_empty_axes") && given.empty();
  const std::vector<int> axes = sweeps_all ? identity_permutation(x->rank()) : resolve_axes(given, x->rank());
  return reduce_axes(site, x, axes, site.flag("keepdims", true), x->dtype(), formula);
}

template <Expr (*formula)(Statistics&, const Expr&)>
Results reduction(Site& site) {
  return reduce_by(site, formula);
}

Expr sum(Statistics& over, const Expr& x) { return over.sum(x); }
Expr mean(Statistics& over, const Expr& x) { return over.mean(x); }
Expr prod(Statistics& over, const Expr& x) { return over.of(Reduction::product, x); }
Expr sum_square(Statistics& over, const Expr& x) { return over.sum(x * x); }
Expr l1(Statistics& over, const Expr& x) { return over.norm(x, 1); }
Expr l2(Statistics& over, const Expr& x) { return over.norm(x, 2); }
Expr log_sum(Statistics& over, const Expr& x) { return call(Fn::log, as_real(over.sum(x))); }

Expr log_sum_exp(Statistics& over, const Expr& x) {
  // Shifting by an infinite peak would give NaN where the answer is that infinity.
  const Expr peak = over.max(as_real(x));
  const Expr shift = select(call(Fn::abs, peak) < std::numeric_limits<double>::infinity(), peak,
                            Expr::number(0, peak.type()));
  return call(Fn::log, over.sum(call(Fn::exp, as_real(x) - shift))) + shift;
}

template <Reduction which>
Results extreme(Site& site) {
  const Value* x = site.input(0);
  const bool may_be_empty = product(x->shape()).range().least == 0;
  return reduce_by(site, [&](Statistics& over, const Expr& element) {
    Expr result = over.of(which, element);
    if (!may_be_empty || element.type() == x->dtype() || is_float(x->dtype())) return result;
    // Of no elements, the answer is the limit of the narrow type and not that of i64.
    const auto [least, most] = limits_of(x->dtype());
    return which == Reduction::max ? max(result, least) : min(result, most);
  });
}

template <Reduction which>
Results arg_extreme(Site& site) {
  Value* x = site.input(0);
  const int axis = resolve_axis(site.integer("axis", 0), x->rank());
  const Dim rows = product(part_of(x->shape(), 0, axis)) * product(part_of(x->shape(), axis + 1));
  site.assume(x->shape()[axis] - min(rows, 1), "axis {} is empty, so it has no extreme", axis);
  return reduce_axes(site, x, {axis}, site.flag("keepdims", true), DType::i64,
                     [&](Statistics& over, const Expr& element) {
                       return over.place_of(which, element, site.flag("select_last_index"));
                     });
}

Results running(Site& site, int64_t given_axis, ops::Scan scan) {
  Value* x = site.input(0);
  const Shape& shape = x->shape();
  const int axis = resolve_axis(given_axis, x->rank());
  const bool takes_it =
      scan.kind == ops::Scan::Kind::log_sum_exp ? is_float(x->dtype()) : x->dtype() != DType::boolean;
  require(takes_it, "the operator is not defined on {}", x->dtype());
  const auto in_direction = [&, is_reversed = site.flag("reverse")](Indices at, const Dim& step) {
    at[axis] = is_reversed ? shape[axis] - 1 - step : step;
    return at;
  };
  const int64_t delay = site.flag("exclusive") ? 1 : 0;
  Value* terms = site.map({arithmetic_type(x->dtype()), shape}, [&](Operands& in, const Indices& at) {
    return select(Expr(at[axis]) >= Dim(delay), in.load(x, in_direction(at, at[axis] - delay)),
                  Expr::number(scan.identity(), x->dtype()));
  });
  const Shape lanes = {product(part_of(shape, 0, axis)), shape[axis], product(part_of(shape, axis + 1))};
  Value* totals = site.reshape(site.add(scan, {site.reshape(terms, lanes)}), shape);
  return site.map(x->type, [&](Operands& in, const Indices& at) {
    return stored_as(in.load(totals, in_direction(at, at[axis])), x->dtype());
  });
}

int64_t axis_input(Site& site) {
  Value* axis = site.index_input(1);
  site.assume_equal(product(axis->shape()), 1, "the axis must be one number, got {}", axis->type);
  return site.input(0)->rank() == 1 && !axis->constant ? 0 : site.constants(axis, "an axis")[0];
}

Results cum_sum(Site& site) { return running(site, axis_input(site), {ops::Scan::Kind::sum}); }

Results cum_prod(Site& site) { return running(site, axis_input(site), {ops::Scan::Kind::product}); }

Results log_cum_sum_exp(Site& site) {
  return running(site, site.integer("axis", 0), {ops::Scan::Kind::log_sum_exp});
}

Results det(Site& site) {
  Value* x = site.input(0, 2);
  require(is_float(x->dtype()), "the matrices must be floats, got {}", x->type);
  const Shape batch = part_of(x->shape(), 0, x->rank() - 2);
  const Dim n = x->shape().back();
  Value* matrices =
      site.cast(site.conform(x, joined(batch, {n, n}), "square matrices"), arithmetic_type(x->dtype()));
  Value* determinants = site.add(ops::Determinant{}, {site.reshape(matrices, {product(batch), n, n})});
  return site.cast(site.reshape(determinants, batch), x->dtype());
}

}  // namespace

OperatorTable reduction_operators() {
  return {
      {"ArgMax", arg_extreme<Reduction::max>},
      {"ArgMin", arg_extreme<Reduction::min>},
      {"CumProd", cum_prod},
      {"CumSum", cum_sum},
      {"Det", det},
      {"LogCumSumExp", log_cum_sum_exp},
      {"ReduceL1", reduction<l1>},
      {"ReduceL2", reduction<l2>},
      {"ReduceLogSum", reduction<log_sum>},
      {"ReduceLogSumExp", reduction<log_sum_exp>},
      {"ReduceMax", extreme<Reduction::max>},
      {"ReduceMean", reduction<mean>},
      {"ReduceMin", extreme<Reduction::min>},
      {"ReduceProd", reduction<prod>},
      {"ReduceSum", reduction<sum>},
      {"ReduceSumSquare", reduction<sum_square>},
  };
}

}  // namespace camshaft::onnx
