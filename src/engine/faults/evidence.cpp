#include "engine/faults/evidence.h"

#include <algorithm>
#include <cmath>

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

bool is_out_of_range(const Sighting& seen) {
  return seen.dtype == DType::f16 && seen.match && seen.match->largest_expected > Half::largest;
}

std::optional<size_t> first_among(const StepSet& steps, const Stepping& stepping, const auto& holds) {
  const auto found = std::ranges::find_if(steps, [&](size_t step) { return holds(stepping.steps[step]); });
  return found != steps.end() ? std::optional(*found) : std::nullopt;
}

/// A tensor on the way may be a little further off than the outputs may, so that yields to a NaN later on.
std::optional<size_t> first_at_fault(const StepSet& steps, const Stepping& stepping) {
  constexpr double far = 10;
  if (!first_among(steps, stepping, has_wrong_specials)) return first_among(steps, stepping, departs);
  return first_among(steps, stepping, [](const Sighting& seen) {
    if (!seen.match) return seen.dtype == DType::f16 && seen.specials.any();
    const Difference& difference = seen.match->difference;
    return has_wrong_specials(seen) || (departs(seen) && !(difference.error <= far * difference.tolerance));
  });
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
  std::optional<double> before;
  for (const size_t source : flow.steps[step].sources.steps) {
    if (const auto& match = stepping.steps[source].match)
      before = std::fmax(before.value_or(0), match->difference.error);
  }
  std::string text = fmt::format("its error is {:.2e}, above {:g}", difference.error, difference.tolerance);
  if (!before) return text;
  return fmt::format("{}; that of what it reads is {:.2e}{}", text, *before,
                     2 * *before > difference.error ? ", so it has built up over many steps" : "");
}

void explain(Suspect& suspect, const Dataflow& flow, const Stepping& stepping) {
  const Sighting& seen = stepping.steps[*suspect.number];
  if (seen.match) suspect.tensor = seen.match->tensor;
  if (is_out_of_range(seen) && has_wrong_specials(seen)) {
    suspect.kind = Suspect::Kind::overflow;
    suspect.finding = fmt::format("{}; the reference reaches {:.3g}, and FP16 ends at {}",
                                  specials_text(seen), seen.match->largest_expected, Half::largest);
  } else if (!seen.match || has_wrong_specials(seen)) {
    suspect.kind = Suspect::Kind::not_finite;
    suspect.finding = seen.match ? seen.match->difference.fault : specials_text(seen);
  } else {
    suspect.finding = departure_text(*suspect.number, flow, stepping);
  }
}

/// What FP16 cannot hold must be stored wide, and not be rounded by its readers either.
std::vector<Remedy> remedies_for(const Suspect& suspect, const StepSet& relevant, const Engine& engine,
                                 const Dataflow& flow, const Stepping& stepping) {
  StepSet steps = {*suspect.number};
  for (const size_t step : relevant) {
    if (is_out_of_range(stepping.steps[step])) steps.insert(step);
  }
  if (suspect.kind != Suspect::Kind::departure) steps = with_readers(steps, flow);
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
                        std::span<const size_t> ports) {
  Finding finding = with_step_errors(stepping);
  const StepSet relevant = steps_behind(ports, flow);
  const std::optional<size_t> step = first_at_fault(relevant, stepping);
  if (!step) return finding;

  Suspect& suspect = finding.suspect.emplace(Suspect{.number = step, .step = engine.steps()[*step]});
  explain(suspect, flow, stepping);
  finding.remedies = remedies_for(suspect, relevant, engine, flow, stepping);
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
