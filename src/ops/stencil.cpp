#include "ops/stencil.h"

#include <algorithm>

#include "base/numeric.h"
#include "ir/graph.h"
#include "ops/conv.h"
#include "ops/map.h"
#include "ops/reduce.h"

namespace camshaft::ops {
namespace {

using Stage = Stencil::Stage;

Tensor evaluated(const Op& op, const std::vector<Tensor>& inputs) {
  std::vector<TensorType> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), [](const Tensor& tensor) { return type_of(tensor); });
  return evaluate(op, inputs, op.infer(types));
}

Tensor sums_of_stage(const Stage& stage, const Tensor& input, const Tensor& table) {
  const Stencil::Filter& filter = *stage.filter;
  const int64_t channels = table.shape()[0];
  const TensorType type = {DType::f32, {channels, 1, filter.window[0].size, filter.window[1].size}};
  const Indices at = counters(type.shape);
  const Dim column = at[2] * filter.line_columns() + at[3] + stage.column;
  const Tensor weights = evaluated(Map{type, Expr::load(0, DType::f32, Indices{at[0], column})}, {table});
  return evaluated(Conv{filter.window, channels, Product()}, {input, weights});
}

/// One of a stage's expressions as it reads the sums, which are input 0, and the table.
Expr loading_terms(const Expr& expr, const Stage& stage, const Indices& at) {
  return with_results(expr, [&](int term) {
    const int64_t column = stage.column + stage.filter->weight_columns() + term - 1;
    return term == 0 ? Expr::load(0, DType::f32, at) : Expr::load(1, DType::f32, Indices{at[1], column});
  });
}

Tensor total_of_stage(const Statistic& total, const Stage& stage, const Tensor& sums, const Tensor& table) {
  Shape shape = to_shape(sums.shape());
  const Dim channels = std::exchange(shape[1], 1);
  Indices at = counters(shape);
  at[1] = Dim::index(4, channels);
  const Nest nest = {.shape = shape,
                     .window = {channels},
                     .statistics = {{total.reduction, loading_terms(total.element, stage, at)}}};
  return evaluated(Reduce{DType::f32, nest}, {sums, table});
}

}  // namespace

int64_t Stencil::Filter::line_columns() const { return round_up(window[1].size, run); }

int64_t Stencil::Filter::columns() const { return weight_columns() + round_up<int64_t>(parameters, run); }

std::string Stencil::Filter::str() const {
  std::string text = fmt::format("{} with {} {{{}}}", join(window, ""), parameters, step);
  for (const Statistic& total : totals)
    text += fmt::format(" {} {{{}}}", name_of(total.reduction), total.element);
  return text;
}

Stencil Stencil::of(std::vector<Chain> chains, std::vector<Expr> planes) {
  Stencil stencil = {std::move(chains), std::move(planes)};
  const std::vector<std::vector<Stage>> stages = stencil.stages();
  for (const int axis : {0, 1}) {
    int64_t before = 0;
    int64_t after = 0;
    for (const std::vector<Stage>& chain : stages) {
      const Halo& halo = chain.front().input.at(axis);
      before = std::max(before, halo.lead);
      after = std::max(after, halo.reach - halo.lead);
    }
    const int64_t growth = stages.front().back().output.at(axis).growth;
    stencil.window.push_back({.size = before + after + 1, .pad_before = before, .pad_after = after + growth});
  }
  return stencil;
}

std::vector<std::vector<Stage>> Stencil::stages() const {
  std::vector<std::vector<Stage>> all;
  int64_t column = 0;
  int total = 0;
  for (const Chain& chain : chains) {
    Halos halos;
    for (const Filter& filter : chain) {
      for (const int axis : {0, 1}) {
        halos.at(axis).lead += filter.window[axis].pad_before.value();
        halos.at(axis).reach += filter.window[axis].size - 1;
      }
    }
    all.emplace_back();
    for (const Filter& filter : chain) {
      const Halos input = halos;
      for (const int axis : {0, 1}) {
        const WindowAxis& slide = filter.window[axis];
        halos.at(axis).lead -= slide.pad_before.value();
        halos.at(axis).reach -= slide.size - 1;
        halos.at(axis).growth += slide.output_size(0).value();
      }
      all.back().push_back({&filter, input, halos, column, total});
      column += filter.columns();
      total += static_cast<int>(filter.totals.size());
    }
  }
  return all;
}

int64_t Stencil::columns() const {
  const Stage last = stages().back().back();
  return last.column + last.filter->columns();
}

int Stencil::totals() const {
  const Stage last = stages().back().back();
  return last.first_total + static_cast<int>(last.filter->totals.size());
}

bool Stencil::is_within_limits() const {
  const int64_t down = window[0].size - 1;
  const int64_t across = window[1].size - 1;
  return std::max(down, across) <= most_reach && down + across <= most_combined_reach &&
         columns() <= most_columns;
}

TensorType Stencil::infer(std::span<const TensorType> inputs) const {
  const TensorType& x = inputs[0];
  ensure(x.dtype == DType::f32 && x.rank() == 4 && x.shape[1].is_constant() &&
             inputs[1] == TensorType{DType::f32, {x.shape[1], columns()}},
         "the table {} does not suit the input {}", inputs[1], x);
  ensure(planes.empty() ? chains.size() == 1 && totals() == 0 : totals() > 0,
         "a stencil gives either one chain's result, or planes of totals");
  ensure(is_within_limits(), "a stencil reaches too far, or has too many weights");
  return {DType::f32, windowed_shape(window, x, planes.empty() ? x.shape[1] : std::ssize(planes))};
}

void Stencil::reference(const Evaluation& call) const {
  const Tensor& table = call.inputs[1];
  std::vector<Tensor> results;  // The totals, or else what comes out of the chain.
  for (const std::vector<Stage>& chain : stages()) {
    Tensor x = call.inputs[0];
    for (const Stage& stage : chain) {
      const Tensor sums = sums_of_stage(stage, x, table);
      for (const Statistic& total : stage.filter->totals)
        results.push_back(total_of_stage(total, stage, sums, table));
      const TensorType type = type_of(sums);
      x = evaluated(Map{type, loading_terms(stage.filter->step, stage, counters(type.shape))}, {sums, table});
    }
    if (planes.empty()) results.push_back(x);
  }

  const Shape shape = to_shape(call.outputs[0].shape());
  const Indices at = counters(shape);
  const Indices source = {at[0], planes.empty() ? at[1] : 0, at[2], at[3]};
  const auto result = [&](int number) { return Expr::load(number, DType::f32, source); };
  Expr body = result(0);
  for (int plane = 0; plane < std::ssize(planes); ++plane)
    body = select(equal(Expr(at[1]), plane), with_results(planes[plane], result), body);
  evaluate_nest({.shape = shape, .body = body}, {results, call.outputs, call.sizes});
}

std::string Stencil::str() const {
  std::string text = join(window, "");
  for (const Chain& chain : chains) text += fmt::format(" chain [{}]", join(chain, "; "));
  for (const Expr& plane : planes) text += fmt::format(" plane {{{}}}", plane);
  return text;
}

Expr with_results(const Expr& expr, const std::function<Expr(int)>& replacement) {
  return rewrite(expr,
                 [&](const Expr& e) { return e.kind() == Expr::Kind::result ? replacement(e.slot()) : e; });
}

}  // namespace camshaft::ops
