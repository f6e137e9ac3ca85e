// The tuner's choices, on a workbench whose kernels take whatever time the test says.
#include "plan/tuner.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "support/scratch.h"
#include "support/tensors.h"

namespace camshaft::plan {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

enum class Flaw : uint8_t { none, does_not_compile, wrong };

struct PretendKernel {
  std::string tactic;
  double estimate_us = 1;
  double ms = 1;
  Flaw flaw = Flaw::none;
  double busy = 1;
};

/// The most promising come first, and the last is the general one.
Contest contest_between(const std::vector<PretendKernel>& kernels) {
  Contest contest = {.label = "the step", .general = kernels.size() - 1};
  for (const PretendKernel& kernel : kernels)
    contest.candidates.push_back({"", kernel.estimate_us, kernel.tactic, kernel.busy});
  return contest;
}

std::vector<std::string> reasons_in(const Verdict& verdict) {
  std::vector<std::string> reasons;
  for (const auto& [tactic, reason] : verdict.choice.passed_over)
    reasons.push_back(fmt::format("{}: {}", tactic, reason));
  return reasons;
}

class Tuning : public ::testing::Test, public Workbench {
 protected:
  /// What is recorded below is of the last call only.
  Verdict choose_among(std::vector<PretendKernel> kernels, size_t candidates = 12) {
    kernels_ = std::move(kernels);
    compiled_ = timed_ = warnings_ = {};
    times_to_beat_ = {};
    Contest contest = contest_between(kernels_);
    contest.declined = declined_;
    contest.is_worth_a_trial = is_worth_a_trial_;
    contest.fits_a_trial = fits_a_trial_;
    contest.is_sample = is_sample_;
    const Reporter reporter(Options{.on_log = [this](Severity severity, std::string_view line) {
      if (severity == Severity::warning) warnings_.emplace_back(line);
    }});
    return tune(std::span(&contest, 1), *this, Cache(scratch_.folder()), {candidates}, reporter).at(0);
  }

  std::vector<Alternative> declined_;
  bool is_worth_a_trial_ = true;
  bool fits_a_trial_ = true;
  bool is_sample_ = false;
  bool has_memory_ = true;
  std::vector<std::string> compiled_, timed_, warnings_;
  std::vector<double> times_to_beat_;

 private:
  struct PretendTrial final : Trial {
    explicit PretendTrial(Tuning& owner) : test(owner) {}

    double check_and_time(size_t candidate, double time_to_beat) override {
      const PretendKernel& kernel = test.kernels_[candidate];
      EXPECT_THAT(test.compiled_, Contains(kernel.tactic));
      if (kernel.flaw == Flaw::wrong) throw device_error("7 elements differ");
      test.timed_.push_back(kernel.tactic);
      test.times_to_beat_.push_back(time_to_beat);
      return kernel.ms;
    }

    Tuning& test;
  };

  Digest identify(const Entrant& entrant) override { return digest_of(kernels_[entrant.candidate].tactic); }

  void compile(const Entrant& entrant) override {
    const PretendKernel& kernel = kernels_[entrant.candidate];
    if (kernel.flaw == Flaw::does_not_compile) throw device_error("too many registers");
    compiled_.push_back(kernel.tactic);
  }

  std::unique_ptr<Trial> start_trial(size_t /*contest*/) override {
    EXPECT_THAT(compiled_, Contains(kernels_.back().tactic));
    return has_memory_ ? std::make_unique<PretendTrial>(*this) : nullptr;
  }

  testing::Scratch scratch_;
  std::vector<PretendKernel> kernels_;
};

const PretendKernel hopeless_general = {"general", 100, 0.001};

TEST_F(Tuning, WhatIsNotWorthATrialIsCompiledButNeverRun) {
  is_worth_a_trial_ = false;
  EXPECT_EQ(choose_among({{"sort"}}).choice.tuned_ms, std::nullopt);
  EXPECT_THAT(compiled_, ElementsAre("sort"));
  EXPECT_THAT(timed_, IsEmpty());
}

TEST_F(Tuning, WithNoRoomForATrialTheEstimatesDecide) {
  fits_a_trial_ = false;
  EXPECT_EQ(choose_among({{"a", 1, 0.3}, {"b", 1.5, 0.1}, hopeless_general}).choice.tactic, "a");
  EXPECT_THAT(compiled_, ElementsAre("a"));

  fits_a_trial_ = true;
  has_memory_ = false;
  EXPECT_EQ(choose_among({{"a", 1, 0.3}, {"b", 1.5, 0.1}, hopeless_general}).choice.tactic, "a");
  has_memory_ = true;
  EXPECT_EQ(choose_among({{"a", 1, 0.3}, {"b", 1.5, 0.1}, hopeless_general}).choice.tactic, "b");
}

TEST_F(Tuning, TheFastestWinsWhateverItsEstimate) {
  declined_ = {{"picky", "needs more channels"}};
  const Verdict verdict = choose_among({{"a", 1, 0.3}, {"b", 1.5, 0.1}, {"c", 2, 0.2}, hopeless_general});
  EXPECT_EQ(verdict.candidate, 1U);
  EXPECT_EQ(verdict.choice.tactic, "b");
  EXPECT_EQ(verdict.choice.tuned_ms, 0.1);
  EXPECT_THAT(reasons_in(verdict),
              UnorderedElementsAre("picky: needs more channels", "a: took 300.0 us", "c: took 200.0 us",
                                   "general: estimated to be slower"));
  EXPECT_THAT(times_to_beat_, ElementsAre(std::numeric_limits<double>::infinity(), 0.3, 0.1));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(Tuning, OnASampleTheWasteOfALastWaveDoesNotCount) {
  const std::vector<PretendKernel> kernels = {
      {"even", 1, 9}, {"ragged", 1, 10, Flaw::none, 0.8}, hopeless_general};
  EXPECT_EQ(choose_among(kernels).choice.tactic, "even");
  is_sample_ = true;
  EXPECT_EQ(choose_among(kernels).choice.tactic, "ragged");
}

TEST_F(Tuning, FlawedCandidatesLoseAndAreReported) {
  const Verdict verdict = choose_among(
      {{"a", 1, 0.1, Flaw::does_not_compile}, {"b", 1, 0.1, Flaw::wrong}, {"c", 2, 5}, hopeless_general});
  EXPECT_EQ(verdict.choice.tactic, "c");
  EXPECT_THAT(reasons_in(verdict), UnorderedElementsAre("a: too many registers", "b: 7 elements differ",
                                                        "general: estimated to be slower"));
  EXPECT_THAT(warnings_, ElementsAre("the step: dropped a: too many registers",
                                     "the step: dropped b: 7 elements differ"));
}

TEST_F(Tuning, FallsBackOnTheGeneralCandidate) {
  for (const size_t candidates : {0, 12}) {
    const Flaw second = candidates == 0 ? Flaw::does_not_compile : Flaw::wrong;
    const Verdict verdict = choose_among(
        {{"a", 1, 1, Flaw::does_not_compile}, {"b", 1, 1, second}, hopeless_general}, candidates);
    EXPECT_EQ(verdict.choice.tactic, "general");
    EXPECT_EQ(verdict.choice.tuned_ms, std::nullopt);
    EXPECT_THAT(compiled_, Contains("general"));
  }
}

TEST_F(Tuning, FailsIfTheGeneralCandidateDoesNotCompile) {
  const auto choose = [&] { choose_among({{"a"}, {"general", 100, 1, Flaw::does_not_compile}}); };
  EXPECT_THAT(testing::error_from(Error::Kind::device, choose),
              ::testing::AllOf(HasSubstr("the step"), HasSubstr("too many registers")));
}

TEST_F(Tuning, WithNoCandidatesTheEstimatesDecide) {
  const Verdict verdict = choose_among({{"a", 1, 0.3}, {"b", 1.5, 0.1}, hopeless_general}, 0);
  EXPECT_EQ(verdict.choice.tactic, "a");
  EXPECT_EQ(verdict.choice.tuned_ms, std::nullopt);
  EXPECT_THAT(compiled_, ElementsAre("a"));
  EXPECT_THAT(timed_, IsEmpty());
}

TEST_F(Tuning, CachedTimesLeaveOnlyTheWinnerToCompile) {
  const std::vector<PretendKernel> kernels = {{"a", 1, 0.3}, {"b", 1, 0.1}, hopeless_general};
  const Verdict cold = choose_among(kernels);
  const Verdict warm = choose_among(kernels);
  EXPECT_EQ(warm.choice.tuned_ms, 0.1);
  EXPECT_EQ(reasons_in(warm), reasons_in(cold));
  EXPECT_THAT(compiled_, ElementsAre("b"));
  EXPECT_THAT(timed_, IsEmpty());
}

TEST_F(Tuning, OnlyANewcomerIsTimedAgainstCachedTimes) {
  choose_among({{"a", 1, 0.3}, {"b", 1, 0.1}, hopeless_general});
  EXPECT_EQ(choose_among({{"new", 1, 0.2}, {"a"}, {"b"}, hopeless_general}).choice.tactic, "b");
  EXPECT_THAT(timed_, ElementsAre("new"));
  EXPECT_THAT(times_to_beat_, ElementsAre(0.1));
  EXPECT_THAT(compiled_, Not(Contains("a")));
}

TEST_F(Tuning, ACachedWinnerThatNoLongerCompilesYieldsToTheNext) {
  choose_among({{"a", 1, 0.3}, {"b", 1, 0.1}, hopeless_general});
  const Verdict verdict = choose_among({{"a"}, {"b", 1, 1, Flaw::does_not_compile}, hopeless_general});
  EXPECT_EQ(verdict.choice.tactic, "a");
  EXPECT_THAT(compiled_, ElementsAre("a"));
  EXPECT_THAT(reasons_in(verdict),
              UnorderedElementsAre("b: too many registers", "general: estimated to be slower"));
}

TEST_F(Tuning, AFailureIsNotRemembered) {
  choose_among({{"a", 1, 0.1, Flaw::wrong}, {"b", 1, 0.3}, hopeless_general});
  EXPECT_EQ(choose_among({{"a", 1, 0.1}, {"b"}, hopeless_general}).choice.tactic, "a");
}

TEST(Shortlist, TakesTheMostPromisingButNoHopelessOne) {
  const Contest contest = contest_between({{"a", 10}, {"b", 11}, {"c", 20}, {"d", 21}});
  EXPECT_THAT(shortlist(contest, 1), ElementsAre(0));
  EXPECT_THAT(shortlist(contest, 2), ElementsAre(0, 1));
  EXPECT_THAT(shortlist(contest, 12), ElementsAre(0, 1, 2));
}

TEST(Shortlist, KeepsAThirdForOtherTacticsWhileTheyAreInTheRunning) {
  std::vector<PretendKernel> kernels(6, {"a", 10});
  kernels.insert(kernels.end(), 2, {"b", 15});
  EXPECT_THAT(shortlist(contest_between(kernels), 6), ElementsAre(0, 1, 2, 3, 6, 7));
  kernels[6].estimate_us = kernels[7].estimate_us = 30;
  EXPECT_THAT(shortlist(contest_between(kernels), 6), ElementsAre(0, 1, 2, 3, 4, 5));
}

}  // namespace
}  // namespace camshaft::plan
