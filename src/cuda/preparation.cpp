#include "cuda/preparation.h"

#include <algorithm>
#include <numeric>

#include "base/numeric.h"
#include "base/parallel.h"
#include "cuda/plan.h"
#include "cuda/tactics/tactics.h"
#include "plan/packed_size.h"

namespace camshaft::cuda {
namespace {

using Offer = plan::Offer<Kernel>;

Prepared with_constants(Kernel kernel) {
  Prepared prepared = {std::move(kernel), {}};
  for (const auto& make : prepared.kernel.constants) {
    const auto tensor = std::make_shared<const Tensor>(make());
    const Blob blob = {{tensor->data(), tensor->bytes()}, tensor};
    prepared.constants.emplace_back(digest_of(blob.bytes), blob);
  }
  return prepared;
}

plan::Demand needs_of(const Prepared& prepared, const Sizes& sizes) {
  plan::Demand needs;
  for (const auto& [digest, blob] : prepared.constants)
    needs.weights += round_up(blob.size(), PlanData::weight_alignment);
  for (const Dim& bytes : prepared.kernel.scratch)
    needs.scratch.push_back(std::max<int64_t>(bytes.evaluate(sizes), 0));
  return needs;
}

/// What `needs` takes beyond `paid`.
size_t overdraft(const plan::Demand& needs, const plan::Demand& paid) {
  const auto beyond = [](size_t bytes, size_t limit) { return bytes - std::min(bytes, limit); };
  return beyond(needs.weights, paid.weights) + beyond(std::reduce(needs.scratch.begin(), needs.scratch.end()),
                                                      std::reduce(paid.scratch.begin(), paid.scratch.end()));
}

void replace_choice(plan::Choice& choice, const Offer& offer, std::string reason) {
  choice.passed_over.push_back({plan::Candidate{choice.variant, 0, choice.tactic}.str(), std::move(reason)});
  choice.tactic = offer.tactic;
  choice.variant = offer.variant;
  choice.tuned_ms.reset();
}

/// The tuner may have made its choice on a sample, whose kernels are not the whole step's.
Prepared prepare_choice(const Problem& problem, plan::Choice& choice, const Target& target,
                        KernelStore& store) {
  const plan::Field<Kernel> field = gather_offers(problem, target);
  const auto likeness = [&](const Offer& offer) {
    if (offer.tactic != choice.tactic) return 0;
    return offer.variant != choice.variant ? 1 : 2;
  };
  const auto nearest = std::ranges::max_element(field.offers, {}, likeness);
  if (likeness(*nearest) < 2)
    replace_choice(choice, *nearest, "won on a sample, but does not suit the whole");
  Kernel kernel = nearest->make();
  try {
    store.binary_of(kernel.source);
  } catch (const Error& error) {
    replace_choice(choice, field.offers[field.general], error.what());
    kernel = field.offers[field.general].make();
  }
  return with_constants(std::move(kernel));
}

/// Puts the most promising offer that keeps to `paid` in the place of `prepared`, if there is one.
void prepare_thriftily(const Problem& problem, const plan::Demand& paid, const Sizes& sizes,
                       const Target& target, Prepared& prepared, plan::Choice& choice) {
  for (const Offer& offer : gather_offers(problem, target).offers) {
    Prepared other = with_constants(offer.make());
    if (overdraft(needs_of(other, sizes), paid) > 0) continue;
    prepared = std::move(other);
    replace_choice(choice, offer, "would exceed the memory budget");
    return;
  }
}

}  // namespace

plan::Demand demand_of(const Problem& problem, const Sizes& sizes, const Target& target) {
  constexpr int64_t deepest_tile = 128;  // In bytes.
  Kernel kernel = gather_offers(problem, target).offers.front().make();
  if (const ops::Product* const own = product_of(problem)) {
    const size_t width = size_of(own->operands);
    if (const auto weights =
            plan::estimate_packed_bytes(problem, width, deepest_tile / static_cast<int64_t>(width)))
      return {*weights, needs_of({std::move(kernel), {}}, sizes).scratch};
  }
  return needs_of(with_constants(std::move(kernel)), sizes);
}

std::vector<Prepared> prepare_steps(const plan::Program& program, std::span<plan::Choice> choices,
                                    const Target& target, KernelStore& store, int threads,
                                    const Reporter& reporter) {
  const size_t steps = program.steps.size();
  const Sizes sizes = program.budget_sizes();
  std::vector<Prepared> prepared(steps);
  std::vector<plan::Demand> paid(steps);
  std::vector<std::pair<size_t, size_t>> overdrafts(steps);  // With the step.
  run_jobs(
      steps, threads,
      [&](size_t i) {
        prepared[i] = prepare_choice(program.steps[i].problem, choices[i], target, store);
        if (!program.spare_bytes) return;
        paid[i] = demand_of(program.steps[i].problem, sizes, target);
        overdrafts[i] = {overdraft(needs_of(prepared[i], sizes), paid[i]), i};
      },
      [&](size_t done) { reporter.progress("packing weights", done, steps); });

  // The spare bytes cover the most steps if the smallest overdrafts are met first.
  std::ranges::sort(overdrafts);
  for (size_t spare = program.spare_bytes.value_or(0); const auto& [bytes, i] : overdrafts) {
    if (bytes <= spare) {
      spare -= bytes;
    } else {
      prepare_thriftily(program.steps[i].problem, paid[i], sizes, target, prepared[i], choices[i]);
    }
  }
  return prepared;
}

}  // namespace camshaft::cuda
