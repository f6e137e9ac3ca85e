#include "plan/tuner.h"

#include <cstring>
#include <limits>
#include <map>
#include <set>

#include "base/clock.h"
#include "base/parallel.h"

namespace camshaft::plan {
namespace {

/// An estimate this many times the best one's is not worth compiling.
constexpr double hopeless_ratio = 2;
constexpr double never = std::numeric_limits<double>::infinity();

double seconds_of(const std::function<void()>& work) { return milliseconds_of(work) / 1000; }

/// What is known of one entrant.
struct Record {
  Entrant entrant;
  double weight = 1;  // Of its time, in comparisons.
  Digest key;
  bool compiled = false;
  std::optional<double> ms;
  std::string failure;

  [[nodiscard]] bool is_open() const { return !ms && failure.empty(); }
  [[nodiscard]] double score() const { return ms.value_or(never) * weight; }
};

class Tuner {
 public:
  Tuner(std::span<const Contest> contests, Workbench& workbench, const Cache& cache,
        const TunerSettings& settings, const Reporter& reporter)
      : contests_(contests), workbench_(workbench), cache_(cache), settings_(settings), reporter_(reporter) {
    for (size_t contest = 0; contest < contests.size(); ++contest) {
      Standing& standing = standings_.emplace_back();
      standing.can_run = contests[contest].fits_a_trial;
      const size_t count = contests[contest].is_worth_a_trial ? std::max<size_t>(settings.candidates, 1) : 0;
      for (const size_t candidate : shortlist(contests[contest], count)) {
        const double weight = contests[contest].is_sample ? contests[contest].candidates[candidate].busy : 1;
        standing.records.push_back({{contest, candidate}, weight});
      }
      standing.general = {{contest, contests[contest].general}};
    }
  }

  std::vector<Verdict> run() {
    if (settings_.candidates > 0) {
      recall_times();
      const std::vector<Record*> untried = entrants_to_try();
      const double compiling = seconds_of([&] { compile(untried); });
      const double timing = seconds_of([&] { time_open_contests(); });
      reporter_.debug("{} kernels took {:.1f} s to compile and {:.1f} s to time", untried.size(), compiling,
                      timing);
    }
    // A winner from the cache or from its estimate is not compiled yet; should that fail, the next one wins.
    for (auto pending = uncompiled_winners(); !pending.empty(); pending = uncompiled_winners())
      compile(pending);

    std::vector<Verdict> verdicts;
    verdicts.reserve(standings_.size());
    for (Standing& standing : standings_) verdicts.push_back(verdict(standing));
    return verdicts;
  }

 private:
  struct Standing {
    std::vector<Record> records;
    Record general;  // Apart from its own record, if it has one, so that it can always be fallen back on.
    bool can_run = true;  // Else the estimates decide.

    [[nodiscard]] bool is_open() const { return can_run && std::ranges::any_of(records, &Record::is_open); }
    Record& winner() {
      Record* best = &general;
      for (Record& record : records) {
        if (record.failure.empty() && (best == &general || record.score() < best->score())) best = &record;
      }
      return *best;
    }
  };

  [[nodiscard]] const Candidate& candidate_of(const Record& record) const {
    return contests_[record.entrant.contest].candidates[record.entrant.candidate];
  }

  void recall_times() {
    run_jobs(standings_.size(), settings_.threads, [&](size_t contest) {
      if (!standings_[contest].can_run) return;
      for (Record& record : standings_[contest].records) {
        record.key = workbench_.identify(record.entrant);
        const std::optional<Blob> stored = cache_.find(record.key);
        if (stored && stored->size() == sizeof(double))
          std::memcpy(&record.ms.emplace(), stored->bytes.data(), sizeof(double));
      }
    });
  }

  std::vector<Record*> entrants_to_try() {
    std::vector<Record*> list;
    for (Standing& standing : standings_) {
      if (!standing.is_open()) continue;
      for (Record& record : standing.records) {
        if (record.is_open()) list.push_back(&record);
      }
      list.push_back(&standing.general);
    }
    return list;
  }

  std::vector<Record*> uncompiled_winners() {
    std::vector<Record*> list;
    for (Standing& standing : standings_) {
      if (!standing.winner().compiled) list.push_back(&standing.winner());
    }
    return list;
  }

  void compile(std::span<Record* const> records) {
    const auto job = [&](size_t i) {
      Record& record = *records[i];
      try {
        workbench_.compile(record.entrant);
        record.compiled = true;
      } catch (Error& error) {
        const Contest& contest = contests_[record.entrant.contest];
        if (record.entrant.candidate == contest.general) throw error.within(contest.label);
        record.failure = error.what();
      }
    };
    run_jobs(records.size(), settings_.threads, job,
             [&](size_t done) { reporter_.progress("compiling kernels", done, records.size()); });
  }

  void time_open_contests() {
    const auto total = static_cast<size_t>(std::ranges::count_if(standings_, &Standing::is_open));
    size_t done = 0;
    for (size_t contest = 0; contest < standings_.size(); ++contest) {
      if (!standings_[contest].is_open()) continue;
      try {
        if (const std::unique_ptr<Trial> trial = workbench_.start_trial(contest)) {
          time_contest(*trial, standings_[contest]);
        } else {
          reporter_.info("{}: there is no memory for a trial, so the estimates decide",
                         contests_[contest].label);
        }
      } catch (Error& error) {
        throw error.within(contests_[contest].label);
      }
      reporter_.progress("timing kernels", ++done, total);
    }
  }

  void time_contest(Trial& trial, Standing& standing) {
    for (Record& record : standing.records) {
      if (!record.is_open()) continue;
      try {
        const double ms =
            trial.check_and_time(record.entrant.candidate, standing.winner().score() / record.weight);
        record.ms = ms;
        cache_.store(record.key, {std::as_bytes(std::span(&ms, 1))});
        reporter_.debug("{}: {}: {:.2f} us, estimated {:.2f}", contests_[record.entrant.contest].label,
                        candidate_of(record), 1000 * ms, candidate_of(record).estimate_us);
      } catch (const Error& error) {
        record.failure = error.what();
      }
    }
  }

  Verdict verdict(Standing& standing) const {
    const Record& winner = standing.winner();
    const Contest& contest = contests_[winner.entrant.contest];
    const Candidate& chosen = candidate_of(winner);
    Choice choice = {chosen.tactic, chosen.variant, winner.ms, contest.declined};
    for (const Record& record : standing.records) {
      if (record.failure.empty()) continue;
      reporter_.warn("{}: dropped {}: {}", contest.label, candidate_of(record), record.failure);
      choice.passed_over.push_back({candidate_of(record).str(), record.failure});
    }
    std::map<std::string, double> fastest;
    for (const Candidate& candidate : contest.candidates) fastest.emplace(candidate.tactic, never);
    std::set<std::string> dropped;
    for (const Record& record : standing.records) {
      const std::string& tactic = candidate_of(record).tactic;
      if (record.failure.empty()) {
        fastest.at(tactic) = std::min(fastest.at(tactic), record.ms.value_or(never));
      } else {
        dropped.insert(tactic);
      }
    }
    for (const auto& [tactic, ms] : fastest) {
      if (tactic == chosen.tactic || (ms == never && dropped.contains(tactic))) continue;
      choice.passed_over.push_back(
          {tactic, ms == never ? "estimated to be slower" : fmt::format("took {:.1f} us", 1000 * ms)});
    }
    return {winner.entrant.candidate, std::move(choice)};
  }

  std::span<const Contest> contests_;
  Workbench& workbench_;
  const Cache& cache_;
  const TunerSettings& settings_;
  const Reporter& reporter_;
  std::vector<Standing> standings_;
};

}  // namespace

std::vector<size_t> shortlist(const Contest& contest, size_t count) {
  // Estimates compare best within a tactic, so no tactic takes every place while another is in the running.
  const size_t share = count - count / 3;
  std::map<std::string_view, size_t> taken;
  std::vector<size_t> chosen;
  std::vector<size_t> reserves;
  for (size_t i = 0; i < contest.candidates.size(); ++i) {
    const Candidate& candidate = contest.candidates[i];
    if (candidate.estimate_us > hopeless_ratio * contest.candidates[0].estimate_us) break;
    (taken[candidate.tactic]++ < share ? chosen : reserves).push_back(i);
  }
  chosen.insert(chosen.end(), reserves.begin(), reserves.end());
  chosen.resize(std::min(chosen.size(), count));
  return chosen;
}

std::vector<Verdict> tune(std::span<const Contest> contests, Workbench& workbench, const Cache& cache,
                          const TunerSettings& settings, const Reporter& reporter) {
  return Tuner(contests, workbench, cache, settings, reporter).run();
}

}  // namespace camshaft::plan
