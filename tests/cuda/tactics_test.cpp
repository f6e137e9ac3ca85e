// The GPU's tactics against the reference.
#include "cuda/tactics/tactics.h"

#include <map>
#include <random>

#include "base/environment.h"
#include "base/parallel.h"
#include "cuda/device_test.h"
#include "cuda/harness_call.h"
#include "cuda/kernel_store.h"
#include "support/harness.h"

namespace camshaft::cuda {
namespace {

using testing::TacticCase;

struct Attempt {
  const TacticCase* test;
  std::string offer;
  Kernel kernel;
};

/// A tactic may make hundreds of offers, so this takes a seeded draw of them. Over all cases, that meets
/// every setting many times.
void draw_offers(const TacticCase& test, const Target& target, size_t count, std::vector<Attempt>& attempts) {
  std::map<std::string, std::vector<plan::Offer<Kernel>>> by_tactic;
  for (const auto& offer : gather_offers(test.problem, target).offers)
    by_tactic[offer.tactic].push_back(offer);
  std::mt19937 bits(digest_of(test.name).low + target.multiprocessors);
  for (auto& [tactic, offers] : by_tactic) {
    std::ranges::shuffle(offers, bits);
    for (size_t i = 0; i < std::min(count, offers.size()); ++i)
      attempts.push_back({&test, offers[i].str(), offers[i].make()});
  }
}

/// The best offer, or the best of another tactic. The host compiles too slowly to try each type with all.
Attempt one_good_offer(const TacticCase& test, const Target& target, bool runner_up) {
  const std::vector<plan::Offer<Kernel>> offers = gather_offers(test.problem, target).offers;
  const auto other =
      std::ranges::find_if(offers, [&](const auto& offer) { return offer.tactic != offers[0].tactic; });
  const plan::Offer<Kernel>& offer = runner_up && other != offers.end() ? *other : offers[0];
  return {&test, offer.str(), offer.make()};
}

class Tactics : public DeviceTest, public ::testing::WithParamInterface<std::string> {
 protected:
  static std::vector<TacticCase> cases_of_family() {
    std::vector<TacticCase> cases = testing::gpu_tactic_cases();
    const std::string only = environment("CAMSHAFT_TEST_CASE");
    std::erase_if(cases, [&](const TacticCase& test) {
      return !test.name.starts_with(GetParam()) || test.name.find(only) == std::string::npos;
    });
    return cases;
  }

  [[nodiscard]] std::vector<Attempt> attempts_on(const std::vector<TacticCase>& cases) const {
    const std::string asked = environment("CAMSHAFT_TEST_OFFERS");
    const size_t usual = on_host() ? 1 : 2;
    const size_t count = asked.empty() ? usual : std::stoul(asked);
    // With few multiprocessors blocks loop over tiles, and with many they split the depth.
    Target small = target_;
    small.multiprocessors = 2;
    Target large = target_;
    large.multiprocessors = 132;
    std::vector<Attempt> attempts;
    for (size_t i = 0; i < cases.size(); ++i) {
      if (on_host() && asked.empty() && GetParam() == "quantized") {
        attempts.push_back(one_good_offer(cases[i], i % 2 == 0 ? small : large, i % 3 == 2));
        continue;
      }
      if (!on_host() || i % 2 == 0) draw_offers(cases[i], small, count, attempts);
      if (!on_host() || i % 2 == 1) draw_offers(cases[i], large, count, attempts);
    }
    return attempts;
  }
};

TEST_P(Tactics, MatchTheReference) {
  const std::vector<TacticCase> cases = cases_of_family();
  const std::vector<Attempt> attempts = attempts_on(cases);
  const plan::Cache cache(environment("CAMSHAFT_TEST_CACHE"));
  KernelStore store(Nvrtc::find(driver().version / 1000), target_.sm, cache);
  run_jobs(attempts.size(), available_cores(), [&](size_t i) {
    EXPECT_NO_THROW(store.binary_of(attempts[i].kernel.source))
        << attempts[i].test->name << ": " << attempts[i].offer;
  });

  const Context context = Context::for_device(0);
  const auto scope = context.enter();
  std::map<const TacticCase*, std::vector<testing::Trial>> trials;
  for (const auto& [test, offer, kernel] : attempts) {
    SCOPED_TRACE(test->name + ": " + offer);
    if (!trials.contains(test)) {
      for (const Sizes& sizes : test->sizes) trials[test].emplace_back(test->problem, sizes);
    }
    const Function function(store.binary_of(kernel.source), kernel.launch);
    const testing::KernelCall call = call_of(kernel, function, can_overlap_launches(target_.sm));
    for (const testing::Trial& trial : trials[test]) ASSERT_NO_THROW(EXPECT_TRUE(trial.check(call)));
  }
}

INSTANTIATE_TEST_SUITE_P(, Tactics,
                         ::testing::Values("map", "reduce", "pool", "depthwise", "matmul", "conv", "sort",
                                           "scan", "scatter", "suppress", "roi", "determinant", "recurrence",
                                           "delta", "histogram", "stencil", "attention", "fused",
                                           "quantized"),
                         [](const auto& family) { return family.param; });

}  // namespace
}  // namespace camshaft::cuda
