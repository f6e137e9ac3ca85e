#include <algorithm>

#include "onnx/lower/statistics.h"
#include "onnx/lower/windows.h"
#include "onnx/operators.h"
#include "ops/pool.h"
#include "ops/taps.h"

namespace camshaft::onnx {
namespace {

ops::Window stated_window(Site& site, const Value* x) {
  return window_over(site, x, site.integers("kernel_shape"));
}

/// Rounding the output's size up is more padding at the end, but never so much that a window starts in it.
ops::Window with_ceil_mode(Site& site, const Value* x, ops::Window window) {
  const bool rounds_up = site.flag("ceil_mode") && !auto_pad_of(site).starts_with("SAME");
  for (size_t j = 0; rounds_up && j < window.size(); ++j) {
    ops::WindowAxis& axis = window[j];
    const Dim& input = x->shape()[j + 2];
    const Dim stated = axis.pad_after;
    axis.pad_after = min(stated + axis.stride - 1, axis.span() - 1);
    if (!input.is_constant()) continue;
    const Dim overhang = axis.source(axis.output_size(input) - 1, axis.size - 1) + 1 - input;
    axis.pad_after = min(axis.pad_after, max(stated, overhang));
  }
  check_fits(site, x, window, 0);
  return window;
}

/// The offset in the whole of `x` of the first maximum in each window.
Value* max_positions(Site& site, Value* x, Value* maxima, const ops::Window& window) {
  const Shape& shape = x->shape();
  Shape strides = dense_strides(shape);
  if (site.flag("storage_order")) {
    for (size_t axis = 2; axis < shape.size(); ++axis) strides[axis] = product(part_of(shape, 2, axis));
  }
  return reduce(site, {DType::i64, maxima->shape()}, taps_of(window),
                [&](Statistics& over, const Indices& at, const Indices& taps) {
                  const Indices source = window_source(window, at, at[1], taps);
                  const Expr element = over.load(x, source);
                  const Expr is_peak = inside(source, shape) & is_same(element, over.load(maxima, at));
                  const Expr first = over.min(select(is_peak, offset_of(taps, dense_strides(taps_of(window))),
                                                     product(taps_of(window))));
                  Expr offset = at[0] * strides[0] + at[1] * strides[1];
                  for (size_t j = 0; j < window.size(); ++j) {
                    const Expr tap =
                        call(Fn::remainder, first / dense_strides(taps_of(window))[j], Dim(window[j].size));
                    offset = offset + (tap * Dim(window[j].dilation) + window[j].source(at[j + 2], 0)) *
                                          strides[j + 2];
                  }
                  return offset;
                });
}

Results max_pool(Site& site) {
  Value* x = site.input(0, 3);
  const ops::Window window = with_ceil_mode(site, x, stated_window(site, x));
  Value* maxima = site.add(ops::Pool{window, Reduction::max, Expr::result(0, x->dtype())}, {x});
  site.ignore({"storage_order"});
  return {maxima, site.wants(1) ? max_positions(site, x, maxima, window) : nullptr};
}

Results average_pool(Site& site) {
  Value* x = site.input(0, 3);
  const ops::Window stated = stated_window(site, x);
  const ops::Window window = with_ceil_mode(site, x, stated);
  const Indices at = counters(windowed_shape(window, x->type, x->shape()[1]));
  const bool counts_padding = site.flag("count_include_pad");
  const Expr sum = Expr::result(0, x->dtype());
  Expr count = Expr::number(1, x->dtype());
  for (size_t j = 0; j < window.size(); ++j) {
    const Dim before = counts_padding ? stated[j].pad_before : 0;
    const Dim after = counts_padding ? stated[j].pad_after : 0;
    const bool always_whole = before == window[j].pad_before && after == window[j].pad_after;
    const Dim taps = always_whole
                         ? window[j].size
                         : ops::taps_within(window[j], at[j + 2], -before, x->shape()[j + 2] + after);
    count = count * Expr(taps).cast_to(sum.type());
  }
  return site.add(ops::Pool{window, Reduction::sum, sum / count}, {x});
}

Results lp_pool(Site& site) {
  Value* x = site.input(0, 3);
  const ops::Window window = with_ceil_mode(site, x, stated_window(site, x));
  const auto p = static_cast<double>(site.integer("p", 2));
  Value* powers = site.elementwise(site.cast(x, arithmetic_type(x->dtype())),
                                   [&](const Expr& e) { return call(Fn::power, call(Fn::abs, e), p); });
  return site.cast(
      site.add(ops::Pool{window, Reduction::sum, root(Expr::result(0, x->dtype()), p)}, {powers}),
      x->dtype());
}

Results global_pool(Site& site, const Formula& formula) {
  Value* x = site.input(0, 2);
  return reduce_axes(site, x, part_of(identity_permutation(x->rank()), 2), true, x->dtype(), formula);
}

Results global_average_pool(Site& site) {
  return global_pool(site, [](Statistics& over, const Expr& x) { return over.mean(x); });
}

Results global_max_pool(Site& site) {
  return global_pool(site, [](Statistics& over, const Expr& x) { return over.max(x); });
}

Results global_lp_pool(Site& site) {
  const auto p = static_cast<double>(site.integer("p", 2));
  return global_pool(site, [&](Statistics& over, const Expr& x) { return over.norm(x, p); });
}

}  // namespace

OperatorTable pooling_operators() {
  return {
      {"AveragePool", average_pool},
      {"GlobalAveragePool", global_average_pool},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_max_pool},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
  };
}

}  // namespace camshaft::onnx
