#include "tiling/links.h"

#include <algorithm>
#include <numeric>

#include "ir/queries.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/stencil.h"
#include "ops/views.h"

namespace camshaft::tiling {
namespace {

using Links = std::vector<Link>;

bool uses_loop(uint64_t index_mask, int loop) { return (index_mask >> loop & 1) != 0; }

bool is_bounded(const Interval& range) {
  return range.least > -Interval::unbounded && range.most < Interval::unbounded;
}

/// The terms of an index that hold the counter of `loop`, and the range of the rest.
std::pair<Expr, Interval> isolate(const Expr& index, int loop) {
  // A device may round a coordinate the other way.
  if (index.kind() != Expr::Kind::integer) return {index, {-1, 1}};
  std::vector<Term> terms;
  std::ranges::copy_if(index.dim().terms(), std::back_inserter(terms), [&](const Term& term) {
    return std::ranges::any_of(term.factors,
                               [&](const AtomPtr& factor) { return uses_loop(factor->index_mask, loop); });
  });
  const Dim own = sum_of(0, std::move(terms));
  return {own, (index.dim() - own).range()};
}

bool is_known_before_running(const Expr& index, const Node& node) {
  return std::ranges::all_of(post_order(index), [&](const Expr& part) {
    if (part.kind() == Expr::Kind::integer) return !uses_symbols(part.dim());
    if (part.kind() == Expr::Kind::load) return node.inputs[part.slot()]->constant.has_value();
    return part.kind() != Expr::Kind::result;
  });
}

/// The range of an index at each position of one loop; empty if it cannot be worked out now, or cheaply.
std::vector<Interval> tabulate(const Expr& index, const Node& node, const Shape& extents, int loop) {
  constexpr int64_t largest_window = 64;
  Nest nest = {.shape = {extents[loop]}, .body = Expr::result(0, DType::i64)};
  Indices renamed(extents.size());
  renamed[loop] = Dim::index(0, extents[loop]);
  for (int other = 0; other < std::ssize(extents); ++other) {
    if (other == loop || !uses_loop(index.index_mask(), other)) continue;
    nest.window.push_back(extents[other]);
    renamed[other] = Dim::index(static_cast<int>(nest.window.size()), extents[other]);
  }
  if (!is_static(nest.extents()) || product(nest.window).value() > largest_window ||
      product(nest.extents()) == 0 || !is_known_before_running(index, node))
    return {};

  std::vector<Tensor> constants;
  for (const Value* input : node.inputs) constants.push_back(input->constant.value_or(Tensor()));
  const auto extreme = [&](Reduction reduction) {
    nest.statistics = {{reduction, index.at(renamed)}};
    Tensor values(DType::i64, evaluate(nest.shape));
    evaluate_nest(nest, {constants, std::span(&values, 1), {}});
    return values;
  };
  const Tensor least = extreme(Reduction::min);
  const Tensor most = nest.window.empty() ? least : extreme(Reduction::max);
  std::vector<Interval> table(least.size());
  for (size_t i = 0; i < table.size(); ++i)
    table[i] = {least.values<int64_t>()[i], most.values<int64_t>()[i]};
  return table;
}

/// Finds the simplest ratio at which a table advances. False if it repeats itself or runs backwards.
bool estimate_pace(Link& link) {
  // The ends are left out, because padding bends them.
  const int64_t first = std::ssize(link.table) / 4;
  const int64_t last = std::ssize(link.table) - 1 - first;
  const auto lowest_from = [&](int64_t position) {
    return std::ranges::min(std::span(link.table).subspan(position), {}, &Interval::least).least;
  };
  const int64_t rise = lowest_from(last) - lowest_from(first);
  if (rise <= 0) return false;
  const int64_t run = last - first;
  constexpr int64_t long_rise = 8;  // From here on, it may be off by one.
  for (link.per = 1;; ++link.per) {
    link.advance = (rise * link.per + run / 2) / run;
    const int64_t error = std::abs(link.advance * run - rise * link.per);
    if (link.advance > 0 && error * long_rise <= link.per * std::min(rise, long_rise)) return true;
  }
}

/// How one index of a load follows a loop, if it advances with it.
std::optional<Link> follow(const Expr& index, const Node& node, const Shape& extents, int loop) {
  const auto [own, rest] = isolate(index, loop);
  if (!is_bounded(rest)) return std::nullopt;
  if (own.kind() == Expr::Kind::integer) {
    if (const std::optional<Dim> step = own.dim().step_along(loop);
        step && step->is_constant() && own.dim() == Dim::index(loop, extents[loop]) * *step)
      return step->value() > 0 ? std::optional(Link{.advance = step->value(), .offsets = rest})
                               : std::nullopt;
  }
  Link link = {.table = tabulate(own, node, extents, loop)};
  for (Interval& read : link.table) {
    constexpr int64_t farthest = int64_t{1} << 32;
    if (read.least < -farthest || read.most > farthest) return std::nullopt;
    read = {read.least + rest.least, read.most + rest.most};
  }
  return !link.table.empty() && estimate_pace(link) ? std::optional(std::move(link)) : std::nullopt;
}

/// A load that advances along no axis, or along several, may read anywhere.
Link link_of(const Expr& load, const Node& node, const Shape& extents, int loop) {
  Link found = {.input = node.inputs[load.slot()]};
  for (int axis = 0; axis < std::ssize(load.operands()); ++axis) {
    const Expr& index = load.operands()[axis];
    if (!uses_loop(index.index_mask(), loop)) continue;
    std::optional<Link> link = follow(index, node, extents, loop);
    if (!link) continue;
    if (found.axis != Link::anywhere) return {.input = found.input};
    link->input = found.input;
    link->axis = axis;
    found = *std::move(link);
  }
  return found;
}

std::optional<Links> links_of_nest(const Node& node, int axis) {
  const Nest nest = node.nest();
  if (std::ranges::binary_search(nest.across, axis)) return std::nullopt;
  const std::vector<Expr> parts = post_order(expressions_of(node.op));
  const ExprSet rewritable(parts.begin(), parts.end());

  Links links;
  const Shape extents = nest.extents();
  for (const Expr& load : post_order(nest.expressions())) {
    if (load.kind() != Expr::Kind::load) continue;
    const Value* input = node.inputs[load.slot()];
    if (input->constant && node.op.is<ops::Concat>()) continue;  // Each tile copies its share.
    Link link = input->constant ? Link{} : link_of(load, node, extents, axis);
    // A primitive's own loads cannot be told where the tile lies, so they must be alike in every tile.
    const auto follows = [&](const Expr& index) { return uses_loop(index.index_mask(), axis); };
    const int64_t followers = std::ranges::count_if(load.operands(), follows);
    const bool is_steady =
        followers == 0 || (followers == 1 && link.axis != Link::anywhere && link.is_exact());
    if (!is_steady && !rewritable.contains(load)) return std::nullopt;
    if (!input->constant) links.push_back(std::move(link));
  }
  return links;
}

/// Only the outermost of the axes that a reshape joins or parts can be cut.
std::optional<Links> links_of_reshape(const Node& node, int axis) {
  const std::span from = node.inputs[0]->shape();
  const std::span to = node.output()->shape();
  for (const ops::ReshapeGroup& group :
       ops::reshape_groups(node.inputs[0]->shape(), node.output()->shape())) {
    if (std::cmp_not_equal(group.to_begin, axis) || group.to_begin == group.to_end ||
        group.from_begin == group.from_end)
      continue;
    const Dim given = product(to.first(group.to_end).subspan(group.to_begin + 1));
    const Dim taken = product(from.first(group.from_end).subspan(group.from_begin + 1));
    if (!given.is_constant() || !taken.is_constant() || given * taken == 0) break;
    const int64_t shared = std::gcd(given.value(), taken.value());
    const int64_t advance = given.value() / shared;
    return Links{{.input = node.inputs[0],
                  .axis = static_cast<int>(group.from_begin),
                  .advance = advance,
                  .per = taken.value() / shared,
                  .offsets = {0, advance - 1}}};
  }
  return std::nullopt;
}

std::optional<Links> links_of_window(const Value* input, const ops::Window& window, int axis) {
  if (axis == 0) return Links{{.input = input, .axis = 0}};
  if (axis == 1) return std::nullopt;
  const ops::WindowAxis& along = window[axis - 2];
  const Interval offsets = along.source(0, Dim::index(0, along.size)).range();
  if (!is_bounded(offsets)) return std::nullopt;
  return Links{{.input = input, .axis = axis, .advance = along.stride, .offsets = offsets}};
}

std::optional<Links> links_of_attention(const Node& node, const ops::Attention& attention, int axis) {
  Shape extents = node.output()->shape();
  if (axis >= std::ssize(extents) - 2) return std::nullopt;
  // The last loop counts keys in one expression, and columns in the other.
  extents.back() = max(extents.back(), node.inputs[1]->shape().back());
  Links links;
  for (const Value* input : std::span(node.inputs).first(ops::Attention::own_inputs)) {
    const bool is_shared = input->shape()[axis] == 1;
    if (input->constant && !is_shared) return std::nullopt;
    links.push_back({.input = input, .axis = is_shared ? Link::anywhere : axis});
  }
  for (const Expr& load : post_order(std::array{attention.score, attention.epilogue})) {
    if (load.kind() == Expr::Kind::load && !node.inputs[load.slot()]->constant)
      links.push_back(link_of(load, node, extents, axis));
  }
  return links;
}

}  // namespace

std::optional<Interval> Link::deviation(int64_t input_rate, int64_t output_rate) const {
  if (is_exact()) {
    if (input_rate * per != output_rate * advance) return std::nullopt;
    // The ratio is in its lowest terms, so `per` divides the rate.
    return Interval{(offsets.least - (per - 1)) * (output_rate / per), offsets.most * (output_rate / per)};
  }
  Interval bounds = {Interval::unbounded, -Interval::unbounded};
  for (int64_t i = 0; i < std::ssize(table); ++i) {
    bounds = {std::min(bounds.least, table[i].least * output_rate - i * input_rate),
              std::max(bounds.most, table[i].most * output_rate - i * input_rate)};
  }
  return bounds;
}

std::optional<Links> links_along(const Node& node, int axis) {
  const auto* concat = node.op.as<ops::Concat>();
  if (node.output()->shape()[axis] == 1 || (concat != nullptr && concat->axis == axis) ||
      (node.op.is<ops::Conv>() && axis == 1))
    return std::nullopt;
  if (node.op.has_nest() && !node.op.is<ops::Reshape>()) return links_of_nest(node, axis);
  if (const auto* attention = node.op.as<ops::Attention>()) return links_of_attention(node, *attention, axis);
  if (node.inputs.empty() || node.inputs[0]->constant) return std::nullopt;
  if (node.op.is<ops::Reshape>()) return links_of_reshape(node, axis);
  if (const auto* stencil = node.op.as<ops::Stencil>())
    return links_of_window(node.inputs[0], stencil->window, axis);
  return std::nullopt;
}

}  // namespace camshaft::tiling
