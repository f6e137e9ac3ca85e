#include "tiling/links.h"

#include <algorithm>
#include <numeric>

#include "ir/queries.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/conv_pair.h"
#include "ops/stencil.h"
#include "ops/views.h"
#include "tiling/index_survey.h"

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

/// Adds a point to one side of a convex hull, from left to right: -1 for the lower side, 1 for the upper.
void extend_hull(std::vector<Link::Read>& corners, Link::Read next, int side) {
  const auto is_needless = [&](const Link::Read& before, const Link::Read& last) {
    return side * (last.source - before.source) * (next.position - before.position) <=
           side * (next.source - before.source) * (last.position - before.position);
  };
  while (corners.size() > 1 && is_needless(corners[corners.size() - 2], corners.back())) corners.pop_back();
  corners.push_back(next);
}

/// Finds the simplest ratio for so much of a rise in a run. False if the load stands still or goes backwards,
/// or the ratio is too intricate for any tile.
bool estimate_pace(Link& link, int64_t rise, int64_t run) {
  if (rise <= 0) return false;
  constexpr int64_t long_rise = 8;  // From here on, it may be off by one.
  for (link.per = 1; link.per <= Link::highest_rate; ++link.per) {
    link.advance = (rise * link.per + run / 2) / run;
    const int64_t error = std::abs(link.advance * run - rise * link.per);
    if (link.advance > 0 && error * long_rise <= link.per * std::min(rise, long_rise)) return true;
  }
  return false;
}

/// Follows an index, plus anything in `rest`, along the whole of its loop.
std::optional<Link> survey(const Expr& index, const Node& node, const Shape& extents, int loop,
                           const Interval& rest) {
  // Within these, a product of a distance along the loop and one along the input fits in 64 bits.
  constexpr int64_t longest = int64_t{1} << 29;
  constexpr int64_t farthest = int64_t{1} << 32;
  const int64_t length = extents[loop].value();
  if (length == 0 || length > longest) return std::nullopt;

  // The pace leaves out the ends, because padding bends them.
  const int64_t early = length / 4;
  const int64_t late = length - 1 - early;
  int64_t lowest_from_early = farthest;
  int64_t lowest_from_late = farthest;
  Link link;
  std::vector<Link::Read> upper;
  for (const auto& [first, count, reads] :
       survey_index(index, node, extents, loop, std::array{early, late})) {
    if (reads.least < -farthest || reads.most > farthest) return std::nullopt;
    if (first >= early) lowest_from_early = std::min(lowest_from_early, reads.least);
    if (first >= late) lowest_from_late = std::min(lowest_from_late, reads.least);
    for (const int64_t position : {first, first + count - 1}) {
      extend_hull(link.outline, {position, reads.least + rest.least}, -1);
      extend_hull(upper, {position, reads.most + rest.most}, 1);
      if (count == 1) break;
    }
  }
  link.outline.insert(link.outline.end(), upper.begin(), upper.end());
  if (!estimate_pace(link, lowest_from_late - lowest_from_early, late - early)) return std::nullopt;
  return link;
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
  return extents[loop].is_constant() ? survey(own, node, extents, loop, rest) : std::nullopt;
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

/// Each place of the window gives `phases` positions of the output.
std::optional<Links> links_of_window(const Value* input, const ops::Window& window, int axis,
                                     int64_t phases = 1) {
  if (input->constant || axis == 1) return std::nullopt;
  if (axis == 0) return Links{{.input = input, .axis = 0}};
  const ops::WindowAxis& along = window[axis - 2];
  const Interval offsets = (along.source(0, Dim::index(0, along.size)) * phases).range();
  if (!is_bounded(offsets)) return std::nullopt;
  return Links{{.input = input, .axis = axis, .advance = along.stride, .per = phases, .offsets = offsets}};
}

/// For the loads of the node's expressions, and with `with_own`, for those of the primitive itself too.
std::optional<Links> links_of_nest(const Node& node, int axis, bool with_own = true) {
  const Nest nest = node.nest();
  if (std::ranges::binary_search(nest.across, axis)) return std::nullopt;
  const std::vector<Expr> parts = post_order(expressions_of(node.op));
  const ExprSet rewritable(parts.begin(), parts.end());

  Links links;
  const Shape extents = nest.extents();
  for (const Expr& load : post_order(nest.expressions())) {
    if (load.kind() != Expr::Kind::load || !(with_own || rewritable.contains(load))) continue;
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

/// The filter changes from pixel to pixel, but alike in all tiles, since each begins with the first phase.
std::optional<Links> links_of_phases(const Node& node, const ops::Conv& conv, int axis) {
  std::optional<Links> links = links_of_nest(node, axis, false);
  const std::optional<Links> own =
      links_of_window(node.inputs[0], conv.window, axis, conv.phases[axis - 2].value());
  if (!links || !own) return std::nullopt;
  links->push_back(own->front());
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
  for (const auto& [position, source] : outline) {
    const int64_t distance = source * output_rate - position * input_rate;
    bounds = {std::min(bounds.least, distance), std::max(bounds.most, distance)};
  }
  return bounds;
}

std::optional<Links> links_along(const Node& node, int axis) {
  const auto* concat = node.op.as<ops::Concat>();
  const auto* conv = node.op.as<ops::Conv>();
  if (node.output()->shape()[axis] == 1 || (concat != nullptr && concat->axis == axis) ||
      (conv != nullptr && axis == 1))
    return std::nullopt;
  if (conv != nullptr && !conv->phases.empty() && axis > 1) return links_of_phases(node, *conv, axis);
  if (node.op.has_nest() && !node.op.is<ops::Reshape>()) return links_of_nest(node, axis);
  if (const auto* attention = node.op.as<ops::Attention>()) return links_of_attention(node, *attention, axis);
  if (node.inputs.empty() || node.inputs[0]->constant) return std::nullopt;
  if (node.op.is<ops::Reshape>()) return links_of_reshape(node, axis);
  if (const auto* pair = node.op.as<ops::ConvPair>())
    return links_of_window(node.inputs[0], pair->depthwise.window, axis);
  if (const auto* stencil = node.op.as<ops::Stencil>())
    return links_of_window(node.inputs[0], stencil->window, axis);
  return std::nullopt;
}

}  // namespace camshaft::tiling
