// Rates spread from one tensor through the links, both ways. Then margins grow from the results backwards.
#include "tiling/direction.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "base/numeric.h"

namespace camshaft::tiling {
namespace {

/// The positions before and after its kept part in which a tensor's crop must be right.
struct Margins {
  int64_t before = 0;
  int64_t after = 0;
};

class Tracer {
 public:
  Tracer(const Timeline& timeline, Span span)
      : timeline_(timeline),
        span_(span),
        direction_{std::vector<Motion>(timeline.graph().value_count())},
        margins_(timeline.graph().value_count()) {}

  std::optional<Direction> trace(const Value& seed, int axis) && {
    settle(seed, {axis, 1});
    while (!leads_.empty()) {
      const Lead lead = leads_.front();
      leads_.pop_front();
      if (!take(lead)) return std::nullopt;
    }
    for (int position = span_.end; position-- > span_.begin;) {
      if (!spread_margins(position)) return std::nullopt;
    }
    if (!count_periods()) return std::nullopt;
    direction_.is_batch = axis == 0 && direction_.sweep.lead + direction_.sweep.trail == 0;
    return std::move(direction_);
  }

 private:
  /// `value` should move along `axis`, at the rate of `neighbour` times `advance / per`.
  struct Lead {
    const Value* value;
    int axis;
    const Value* neighbour;
    int64_t advance, per;
  };

  /// Exact links go first, so an estimated ratio only ever joins what nothing else does.
  void note(const Lead& lead, const Link& link) {
    leads_.insert(link.is_exact() ? leads_.begin() : leads_.end(), lead);
  }

  void settle(const Value& value, Motion motion) {
    direction_.motions[value.id] = motion;
    moving_.push_back(&value);
    if (const int position = timeline_.made_at(value); span_.contains(position)) {
      if (const auto& links = timeline_.links(position, motion.axis)) {
        for (const Link& link : *links) {
          if (link.axis != Link::anywhere)
            note({link.input, link.axis, &value, link.advance, link.per}, link);
        }
      }
    }
    for (const Node* user : value.users) note_reader(*user->output(), value);
  }

  void note_reader(const Value& result, const Value& input) {
    const int position = timeline_.made_at(result);
    if (!span_.contains(position) || direction_.of(result).moves()) return;
    for (int axis = 0; axis < result.rank(); ++axis) {
      const auto& links = timeline_.links(position, axis);
      if (!links) continue;
      for (const Link& link : *links) {
        if (link.input == &input && link.axis == direction_.of(input).axis)
          note({&result, axis, &input, link.per, link.advance}, link);
      }
    }
  }

  /// Lengthens the period if that is what makes the new rate whole.
  bool take(const Lead& lead) {
    if (direction_.of(*lead.value).moves()) return true;
    if (std::max(lead.advance, lead.per) > Link::highest_rate) return false;
    const int64_t scaled = direction_.of(*lead.neighbour).rate * lead.advance;
    const int64_t shared = std::gcd(scaled, lead.per);
    for (size_t k = 0; shared < lead.per && k < moving_.size(); ++k) {
      int64_t& rate = direction_.motions[moving_[k]->id].rate;
      rate *= lead.per / shared;
      if (rate > Link::highest_rate) return false;
    }
    settle(*lead.value, {lead.axis, scaled / shared});
    return scaled / shared <= Link::highest_rate;
  }

  /// False if the node cannot work on the crops that its neighbours have.
  bool spread_margins(int position) {
    const Node& node = timeline_.node(position);
    const Motion& output = direction_.of(*node.output());
    if (!output.moves())
      return std::ranges::none_of(node.inputs,
                                  [&](const Value* input) { return direction_.of(*input).moves(); });
    const auto& links = timeline_.links(position, output.axis);
    const Margins wanted = margins_[node.output()->id];
    return links && std::ranges::all_of(*links, [&](const Link& link) {
             const Motion& input = direction_.of(*link.input);
             if (input.axis != link.axis) return false;
             if (!input.moves()) return true;
             const std::optional<Interval> deviation = link.deviation(input.rate, output.rate);
             if (!deviation) return false;
             auto& [before, after] = margins_[link.input->id];
             before = std::max(before, floor_div(wanted.before * input.rate - deviation->least, output.rate));
             after = std::max(after,
                              floor_div((wanted.after - 1) * input.rate + deviation->most, output.rate) + 1);
             return true;
           });
  }

  [[nodiscard]] const Dim& extent_of(const Value& value) const {
    return value.shape()[direction_.of(value).axis];
  }

  /// An open axis is cut only if it has no margins, and is a whole number of periods in every tensor.
  bool count_open_periods() {
    const Dim periods = extent_of(*moving_[0]) / direction_.of(*moving_[0]).rate;
    direction_.sweep.periods = periods;
    return std::ranges::all_of(moving_, [&](const Value* value) {
      const auto [before, after] = margins_[value->id];
      return before + after == 0 && extent_of(*value) == periods * direction_.of(*value).rate;
    });
  }

  bool count_periods() {
    Sweep& sweep = direction_.sweep;
    if (std::ranges::all_of(moving_, [&](const Value* value) { return extent_of(*value).is_constant(); })) {
      int64_t periods = 0;
      for (const Value* value : timeline_.exports(span_)) {
        if (const Motion& motion = direction_.of(*value); motion.moves())
          periods = std::max(periods, ceil_div(extent_of(*value).value(), motion.rate));
      }
      sweep.periods = periods;
      for (const Value* value : moving_) {
        const auto [before, after] = margins_[value->id];
        const int64_t rate = direction_.of(*value).rate;
        sweep.lead = std::max(sweep.lead, ceil_div(before, rate));
        // Every crop is shorter than its tensor by the same number of periods, however long that is.
        sweep.trail = std::max(sweep.trail, periods - floor_div(extent_of(*value).value() - after, rate));
      }
    } else if (!count_open_periods()) {
      return false;
    }
    sweep.most_kept = sweep.periods.evaluate(timeline_.sizes());
    return sweep.most_kept > (sweep.periods.is_constant() ? sweep.lead + sweep.trail + 1 : 0);
  }

  const Timeline& timeline_;
  Span span_;
  Direction direction_;
  std::vector<Margins> margins_;  // By value id.
  std::vector<const Value*> moving_;
  std::deque<Lead> leads_;
};

bool share_an_axis(const Direction& a, const Direction& b) {
  return !std::ranges::equal(a.motions, b.motions,
                             [](const Motion& x, const Motion& y) { return !x.moves() || x.axis != y.axis; });
}

}  // namespace

std::vector<Direction> directions_of(const Timeline& timeline, Span span) {
  if (span.end > timeline.first_measure()) return {};
  const Value* seed = timeline.node(span.begin).output();
  for (int position = span.begin; position < span.end; ++position) {
    const Value* result = timeline.node(position).output();
    if (timeline.bytes(*result) > timeline.bytes(*seed)) seed = result;
  }
  std::vector<Direction> directions;
  for (int axis = 0; axis < seed->rank(); ++axis) {
    if (!timeline.links(timeline.made_at(*seed), axis)) continue;
    std::optional<Direction> found = Tracer(timeline, span).trace(*seed, axis);
    if (found && std::ranges::none_of(directions,
                                      [&](const Direction& other) { return share_an_axis(other, *found); }))
      directions.push_back(*std::move(found));
  }
  return directions;
}

}  // namespace camshaft::tiling
