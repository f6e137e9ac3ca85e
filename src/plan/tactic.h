// Tactics: the ways that a back end has to run a step.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "camshaft/engine.h"
#include "plan/problem.h"

namespace camshaft::plan {

/// One setting of one tactic.
struct Candidate {
  std::string variant;     // Tells it from the tactic's others, such as "128x64x64".
  double estimate_us = 0;  // Only for ranking.
  std::string tactic;      // Filled in by `gather_offers`.
  /// The share of its time that does not go on overhanging tiles or on a last, partial wave of them. A sample
  /// of a problem exaggerates that waste, so its times are compared without.
  double busy = 1;

  [[nodiscard]] std::string str() const { return variant.empty() ? tactic : tactic + " " + variant; }
};

template <class Kernel>
struct Offer : Candidate {
  /// Called only for the few offers that are tried. It may refer to the problem, which outlives it.
  std::function<Kernel()> make;
};

/// Why a tactic cannot take a problem of the kind that it is for.
struct Decline {
  std::string reason;
};

template <class... Args>
Decline decline(fmt::format_string<Args...> format, Args&&... args) {
  return {fmt::format(format, std::forward<Args>(args)...)};
}

/// A tactic's answer: offers, a reason, or (for a primitive that it has nothing to do with) neither.
template <class Kernel>
struct Offers {
  Offers() = default;
  Offers(Decline refusal) : declined(std::move(refusal.reason)) {}  // NOLINT(google-explicit-constructor)

  void add(std::string variant, double estimate_us, std::function<Kernel()> make) {
    list.push_back({{std::move(variant), estimate_us, {}}, std::move(make)});
  }

  std::vector<Offer<Kernel>> list;
  std::string declined;
};

template <class Kernel, class Target>
struct Tactic {
  std::string_view name;
  Offers<Kernel> (*offer)(const Problem&, const Target&);
};

/// Every tactic's answer to one problem.
template <class Kernel>
struct Field {
  std::vector<Offer<Kernel>> offers;  // The most promising first.
  size_t general = 0;                 // Which offer the others are checked against.
  std::vector<Alternative> declined;
};

/// The last tactic that makes an offer is the primitive's general one: it takes every problem of its kind,
/// and its first offer is its plainest.
template <class Kernel, class Target>
Field<Kernel> gather_offers(std::span<const Tactic<Kernel, Target>> tactics, const Problem& problem,
                            const Target& target) {
  Field<Kernel> field;
  std::string plainest;
  for (const auto& tactic : tactics) {
    Offers<Kernel> answer = tactic.offer(problem, target);
    if (!answer.declined.empty()) field.declined.push_back({std::string(tactic.name), answer.declined});
    for (Offer<Kernel>& offer : answer.list) offer.tactic = tactic.name;
    if (!answer.list.empty()) plainest = answer.list[0].str();
    std::ranges::move(answer.list, std::back_inserter(field.offers));
  }
  ensure(!plainest.empty(), "the general tactic declined {}", problem);
  std::ranges::stable_sort(field.offers, {}, &Candidate::estimate_us);
  field.general = std::ranges::find(field.offers, plainest, &Candidate::str) - field.offers.begin();
  return field;
}

}  // namespace camshaft::plan
