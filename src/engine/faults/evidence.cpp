#include "engine/faults/evidence.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/element.h"
#include "base/text.h"

namespace camshaft::engine {
namespace {

using StepSet = std::set<size_t>;

StepSet steps_behind(std::span<const size_t> ports, const Dataflow& flow) {
  std::vector<size_t> pending;
  for (const size_t port : ports) std::ranges::copy(flow.outputs[port].steps, std::back_inserter(pending));
  StepSet found;
  while (!pending.empty()) {
    const size_t step = pending.back();
    pending.pop_back();
    if (found.insert(step).second)
      std::ranges::copy(flow.steps[step].sources.steps, std::back_inserter(pending));
  }
  return found;
}

StepSet with_readers(const StepSet& steps, const Dataflow& flow) {
  StepSet wider = steps;
  for (size_t step = 0; step < flow.steps.size(); ++step) {
    if (std::ranges::any_of(flow.steps[step].sources.steps, [&](size_t k) { return steps.contains(k); }))
      wider.insert(step);
  }
  return wider;
}

StepSet with_neighbours(const StepSet& steps, const Dataflow& flow) {
  StepSet wider = with_readers(steps, flow);
  for (const size_t step : steps)
    wider.insert(flow.steps[step].sources.steps.begin(), flow.steps[step].sources.steps.end());
  return wider;
}

/// Naming one node sets the precision of its whole step, unless that was put together afterwards.
Remedy nodes_of(const StepSet& steps, const Engine& engine, size_t most_each) {
  Remedy names;
  for (const size_t step : steps) {
    const std::vector<std::string>& nodes = engine.steps()[step].nodes;
    for (const std::string& node : std::span(nodes).first(std::min(most_each, nodes.size()))) {
      if (std::ranges::count(names, node) == 0) names.push_back(node);
    }
  }
  return names;
}

bool departs(const Sighting& seen) { return seen.match && !seen.match->difference.passed(); }

bool has_wrong_specials(const Sighting& seen) {
  return seen.match && seen.match->difference.unequal_specials > 0;
}

bool underflows(const Sighting& seen) {
  return seen.dtype == DType::f16 && departs(seen) && seen.match->largest_expected > 0 &&
         seen.match->largest_expected < Half::least_normal;
}

bool overflows(const Sighting& seen) {
  return seen.dtype == DType::f16 && seen.match && seen.match->largest_expected > Half::largest;
}

std::optional<size_t> first_among(const StepSet& steps, const Stepping& stepping, const auto& holds) {
  const auto found = std::ranges::find_if(steps, [&](size_t step) { return holds(stepping.steps[step]); });
  return found != steps.end() ? std::optional(*found) : std::nullopt;
}

/// The largest among the results that the step reads, if any of them was compared.
std::optional<double> error_before(size_t step, const Dataflow& flow, const Stepping& stepping) {
  std::optional<double> before;
  for (const size_t source : flow.steps[step].sources.steps) {
    if (const auto& match = stepping.steps[source].match)
      before = std::fmax(before.value_or(0), match->difference.error);
  }
  return before;
}

/// A slight departure yields to a NaN later on and, if the outputs are far off, to a leap in the error.
std::optional<size_t> first_at_fault(const StepSet& steps, Gravity outputs, const Dataflow& flow,
                                     const Stepping& stepping) {
  if (first_among(steps, stepping, has_wrong_specials)) {
    return first_among(steps, stepping, [](const Sighting& seen) {
      if (!seen.match) return seen.dtype == DType::f16 && seen.specials.any();
      return gravity_of(seen.match->difference) >= Gravity::gross;
    });
  }
  const auto leap = std::ranges::find_if(steps, [&](size_t step) {
    const auto& match = stepping.steps[step].match;
    return match && gravity_of(match->difference) == Gravity::gross &&
           !(match->difference.error <= gross_factor * error_before(step, flow, stepping).value_or(0));
  });
  return outputs >= Gravity::gross && leap != steps.end() ? *leap : first_among(steps, stepping, departs);
}

std::string specials_text(const Sighting& seen) {
  const auto [nans, infinities] = seen.specials;
  if (nans > 0 && infinities > 0)
    return fmt::format("{} of {} values are NaN and {} infinite", nans, seen.size, infinities);
  return fmt::format("{} of {} values are {}", nans + infinities, seen.size, nans > 0 ? "NaN" : "infinite");
}

std::string departure_text(size_t step, const Dataflow& flow, const Stepping& stepping) {
  const Difference& difference = stepping.steps[step].match->difference;
  if (!(difference.error > difference.tolerance) || difference.tolerance == 0) return difference.fault;
  const std::optional<double> before = error_before(step, flow, stepping);
  std::string text = fmt::format("its error is {:.2e}, above {:g}", difference.error, difference.tolerance);
  if (!before) return text;
  return fmt::format("{}; that of what it reads is {:.2e}{}", text, *before,
                     2 * *before > difference.error ? ", so it has built up over many steps" : "");
}

void explain(Suspect& suspect, const Dataflow& flow, const Stepping& stepping) {
  const Sighting& seen = stepping.steps[*suspect.number];
  if (seen.match) suspect.tensor = seen.match->tensor;
  if (overflows(seen) && has_wrong_specials(seen)) {
    suspect.kind = Suspect::Kind::overflow;
    suspect.finding = fmt::format("{}; the reference reaches {:.3g}, and FP16 ends at {}",
                                  specials_text(seen), seen.match->largest_expected, Half::largest);
  } else if (!seen.match || has_wrong_specials(seen)) {
    suspect.kind = Suspect::Kind::not_finite;
    suspect.finding = seen.match ? seen.match->difference.fault : specials_text(seen);
  } else if (underflows(seen)) {
    suspect.finding = fmt::format(
        "its error is {:.2e}; the reference reaches only {:.3g}, and FP16 loses digits below {:.2g}",
        seen.match->difference.error, seen.match->largest_expected, double{Half::least_normal});
  } else {
    suspect.finding = departure_text(*suspect.number, flow, stepping);
  }
}

/// What FP16 cannot hold must be stored wide, and not be rounded by its readers either.
std::vector<Remedy> remedies_for(const Suspect& suspect, const StepSet& relevant, const Engine& engine,
                                 const Dataflow& flow, const Stepping& stepping) {
  StepSet steps = {*suspect.number};
  for (const size_t step : relevant) {
    if (overflows(stepping.steps[step]) || underflows(stepping.steps[step])) steps.insert(step);
  }
  if (suspect.kind != Suspect::Kind::departure || underflows(stepping.steps[*suspect.number]))
    steps = with_readers(steps, flow);
  constexpr size_t all = std::numeric_limits<size_t>::max();
  return {nodes_of(steps, engine, 1), nodes_of(steps, engine, all),
          nodes_of(with_neighbours(steps, flow), engine, 1)};
}

Finding with_step_errors(const Stepping& stepping) {
  Finding finding;
  for (const Sighting& seen : stepping.steps) {
    const bool is_known =
        seen.match && !has_wrong_specials(seen) && !std::isnan(seen.match->difference.error);
    finding.step_errors.push_back(is_known ? std::optional(seen.match->difference.error) : std::nullopt);
  }
  return finding;
}

}  // namespace

Finding first_departure(const Engine& engine, const Dataflow& flow, const Stepping& stepping,
                        const Verdict& verdict) {
  Finding finding = with_step_errors(stepping);
  const StepSet relevant = steps_behind(verdict.failed, flow);
  const std::optional<size_t> step = first_at_fault(relevant, verdict.gravity, flow, stepping);
  if (!step) return finding;

  Suspect& suspect = finding.suspect.emplace(Suspect{.number = step, .step = engine.steps()[*step]});
  explain(suspect, flow, stepping);
  finding.remedies = remedies_for(suspect, relevant, engine, flow, stepping);
  if (const std::optional<size_t> first = first_among(relevant, stepping, departs); first && first < step) {
    const Expectations::Match& match = *stepping.steps[*first].match;
    finding.notes.push_back(fmt::format("tensor {} departs earlier, but only by {:.2e}",
                                        in_quotes(match.tensor), match.difference.error));
  }
  if (suspect.kind == Suspect::Kind::departure) {
    finding.unseen = std::count_if(relevant.begin(), relevant.find(*step),
                                   [&](size_t earlier) { return !stepping.steps[earlier].match; });
  }
  return finding;
}

Finding first_special(const Engine& engine, const Dataflow& flow, const Stepping& stepping) {
  std::vector<size_t> with_nans;
  std::vector<size_t> with_infinities;
  for (size_t port = 0; port < engine.outputs().size(); ++port) {
    const Specials specials = Specials::in(stepping.outputs.at(engine.outputs()[port].name));
    if (specials.any()) (specials.nans > 0 ? with_nans : with_infinities).push_back(port);
  }
  const bool seeks_nans = !with_nans.empty();
  const std::optional<size_t> step = first_among(
      steps_behind(seeks_nans ? with_nans : with_infinities, flow), stepping,
      [&](const Sighting& seen) { return seeks_nans ? seen.specials.nans > 0 : seen.specials.any(); });

  if (!step) return {};
  return {Suspect{.kind = Suspect::Kind::inherent,
                  .number = step,
                  .step = engine.steps()[*step],
                  .finding = specials_text(stepping.steps[*step])}};
}

}  // namespace camshaft::engine
