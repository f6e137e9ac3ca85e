#include "passes/zero_points.h"

#include <algorithm>

#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace camshaft::passes {
namespace {

Value* add_sum(ops::Builder& builder, Shape shape, Shape window, const Expr& element, Value* source) {
  const Nest loops = {.shape = std::move(shape),
                      .window = std::move(window),
                      .statistics = {{Reduction::sum, element}},
                      .body = Expr::result(0, DType::i32)};
  return builder.add(ops::Reduce{DType::i32, loops}, {source});
}

/// Weights are too many to put through the interpreter.
Tensor sum_of_weights(const Tensor& codes, int axis) {
  std::vector<int64_t> shape = codes.shape();
  const int64_t depth = std::exchange(shape[axis], 1);
  const int64_t run = dense_strides(to_shape(shape))[axis].value();
  Tensor sums(DType::i32, shape);
  const int8_t* code = codes.values<int8_t>().data();
  int32_t* const first = sums.values<int32_t>().data();
  for (int32_t* sum = first; sum < first + sums.size(); sum += run) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < run; ++j) sum[j] += *code++;
    }
  }
  return sums;
}

/// Cuts `axis` into `groups` equal runs, and sums each.
Value* sum_runs(ops::Builder& builder, Value* codes, int axis, int64_t groups = 1) {
  if (codes->constant && codes->dtype() == DType::i8 && groups == 1)
    return builder.constant(sum_of_weights(*codes->constant, axis));
  Shape shape = codes->shape();
  const Dim depth = std::exchange(shape[axis], groups) / groups;
  if (depth == 1 && !codes->constant) return codes;
  Indices at = counters(shape);
  at[axis] = at[axis] * depth + Dim::index(codes->rank(), depth);
  return add_sum(builder, shape, {depth}, Expr::load(0, codes->dtype(), at), codes);
}

/// Where a MatMul's output position falls in a factor, or in its totals, which repeat along axes of size 1.
Totals repeated_to(Value* totals, const Shape& output) {
  const Indices all = counters(output);
  Indices at(all.end() - totals->rank(), all.end());
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (totals->shape()[axis] == 1) at[axis] = 0;
  }
  return {totals, at};
}

/// The most taps that `padding` can take from one end of a window.
int64_t most_cut(const ops::WindowAxis& axis, const Dim& padding) {
  return std::clamp<int64_t>(ceil_div(padding, axis.dilation).range().most, 0, axis.size);
}

/// How a window meets the border: for each axis, the taps that are cut off in front and those behind.
struct Cuts {
  Shape cases;
  Indices at;  // At the output's position.

  Cuts(const ops::Window& window, const Shape& input, const Shape& output) {
    const Indices position = counters(output);
    for (size_t j = 0; j < window.size(); ++j) {
      const ops::WindowAxis& axis = window[j];
      const auto add_end = [&](const Dim& padding, const Dim& overhang) {
        cases.emplace_back(most_cut(axis, padding) + 1);
        at.push_back(min(max(ceil_div(overhang, axis.dilation), 0), cases.back() - 1));
      };
      add_end(axis.pad_before, -axis.source(position[j + 2], 0));
      add_end(axis.pad_after, axis.source(position[j + 2], axis.size - 1) + 1 - input[j + 2]);
    }
  }
};

bool is_cut_off(std::span<const int64_t> tap, std::span<const int64_t> taps, std::span<const int64_t> cut) {
  for (size_t j = 0; j < tap.size(); ++j) {
    if (tap[j] < cut[2 * j] || tap[j] + cut[2 * j + 1] >= taps[j]) return true;
  }
  return false;
}

/// From `[filters, 1, taps...]` to `[cuts..., filters]`.
Totals totals_by_border(ops::Builder& builder, const ops::Window& window, Value* by_tap, const Shape& input,
                        const Shape& output) {
  auto [shape, at] = Cuts(window, input, output);
  shape.push_back(output[1]);
  at.push_back(counters(output)[1]);

  const Indices entry = counters(shape);
  const Indices taps = counters(taps_of(window), static_cast<int>(shape.size()));
  Indices weight = {entry.back(), 0};
  Expr is_inside = Expr::literal(true);
  for (size_t j = 0; j < window.size(); ++j) {
    weight.push_back(taps[j]);
    is_inside = is_inside & (Expr(taps[j]) >= entry[2 * j]) &
                (Expr(taps[j] + entry[2 * j + 1]) < Dim(window[j].size));
  }
  const Expr element = select(is_inside, Expr::load(0, DType::i32, weight), Dim(0));
  return {add_sum(builder, shape, taps_of(window), element, by_tap), at};
}

}  // namespace

double border_cases(const ops::Window& window) {
  double cases = 1;
  for (const ops::WindowAxis& axis : window) {
    for (const Dim& padding : {axis.pad_before, axis.pad_after})
      cases *= static_cast<double>(most_cut(axis, padding) + 1);
  }
  return cases;
}

Totals totals_of_padding(ops::Builder& builder, const ops::Window& window, const Shape& input,
                         const Tensor& weights, int32_t zero, const Shape& output) {
  const Cuts cuts(window, input, output);
  const std::vector<int64_t> cases = evaluate(cuts.cases);
  const std::vector<int64_t> taps = evaluate(taps_of(window));
  const Tensor by_tap = sum_of_weights(weights, 1);
  const int64_t filters = weights.shape()[0];
  const int64_t tap_count = by_tap.size() / filters;

  Tensor table(DType::i32, {product(cuts.cases).value() - 1, filters});
  int32_t* row = table.values<int32_t>().data();
  for (std::vector<int64_t> cut(cases.size()); next_position(cut, cases); row += filters) {
    std::vector<int64_t> tap(taps.size());
    for (int64_t nth = 0; nth < tap_count; ++nth, next_position(tap, taps)) {
      if (!is_cut_off(tap, taps, cut)) continue;
      const std::span<const int32_t> sums = by_tap.values<int32_t>();
      for (int64_t filter = 0; filter < filters; ++filter)
        row[filter] += zero * sums[filter * tap_count + nth];
    }
  }
  return {builder.constant(table), {offset_of(cuts.at, dense_strides(cuts.cases)) - 1, counters(output)[1]}};
}

Totals totals_of_first(ops::Builder& builder, const Op& op, Value* a, const Shape& output) {
  const auto* conv = op.as<ops::Conv>();
  if (conv == nullptr) return repeated_to(sum_runs(builder, a, a->rank() - 1), output);
  Value* totals = sum_runs(builder, a, 1, conv->groups);
  if (!std::ranges::all_of(conv->window, &ops::WindowAxis::is_pointwise)) {
    totals = builder.add(ops::Pool{conv->window, Reduction::sum, Expr::result(0, DType::i32)}, {totals});
    totals->type.dtype = DType::i32;
  }
  Indices at = counters(output);
  at[1] = conv->groups == 1 ? Dim(0) : at[1] / (output[1] / conv->groups);
  return {totals, at};
}

Totals totals_of_second(ops::Builder& builder, const Op& op, Value* a, Value* b, const Shape& output,
                        const std::function<Expr(ops::Operands&)>& zero) {
  const auto* conv = op.as<ops::Conv>();
  const int axis = conv != nullptr ? 1 : b->rank() - 2;
  Value* stored = sum_runs(builder, b, axis);
  Value* totals = builder.map({DType::i32, stored->shape()}, [&](ops::Operands& in, const Indices& at) {
    const Expr sum = in.load(stored, at);
    return sum - zero(in) * b->shape()[axis];
  });
  return conv != nullptr ? totals_by_border(builder, conv->window, totals, a->shape(), output)
                         : repeated_to(totals, output);
}

}  // namespace camshaft::passes
