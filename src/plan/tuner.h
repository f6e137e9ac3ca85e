// Chooses among the tactics' offers: a few by their estimates, then one of those by the clock.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "plan/cache.h"
#include "plan/tactic.h"

namespace camshaft::plan {

/// The offers for one distinct problem.
struct Contest {
  std::string label;                  // For the log.
  std::vector<Candidate> candidates;  // The most promising first.
  size_t general = 0;
  std::vector<Alternative> declined;
  bool is_worth_a_trial = true;  // Else the general candidate wins without running.
  bool fits_a_trial = true;      // Else the most promising one does.
  bool is_sample = false;        // Of a problem too large to try whole.

  template <class Kernel>
  static Contest of(std::string label, const Field<Kernel>& field) {
    return {std::move(label), {field.offers.begin(), field.offers.end()}, field.general, field.declined};
  }
};

/// One candidate of one contest.
struct Entrant {
  size_t contest = 0;
  size_t candidate = 0;
};

/// Inputs for one problem, and the general tactic's answer to them.
class Trial {
 public:
  virtual ~Trial() = default;
  /// Milliseconds for one run. Throws an `Error` if the result is wrong. A candidate that is clearly slower
  /// than `time_to_beat` need not be timed closely.
  virtual double check_and_time(size_t candidate, double time_to_beat) = 0;
};

/// What the tuner needs of a back end.
class Workbench {
 public:
  virtual ~Workbench() = default;
  /// Stands for everything that an entrant's time depends on. Called from several threads.
  [[nodiscard]] virtual Digest identify(const Entrant& entrant) = 0;
  /// Called from several threads.
  virtual void compile(const Entrant& entrant) = 0;
  /// Called once the contest's general candidate is compiled. Null if memory has run out.
  virtual std::unique_ptr<Trial> start_trial(size_t contest) = 0;
};

struct TunerSettings {
  /// How many of a problem's offers to time. With none, the estimates decide and nothing is run.
  size_t candidates = 6;
  int threads = 1;
};

struct Verdict {
  size_t candidate = 0;
  Choice choice;
};

/// One verdict for each contest, its winner compiled. A candidate that fails to compile, to run or to match
/// the general tactic only loses.
std::vector<Verdict> tune(std::span<const Contest> contests, Workbench& workbench, const Cache& cache,
                          const TunerSettings& settings, const Reporter& reporter);

/// The candidates worth timing: the `count` most promising, less any that are hopeless.
std::vector<size_t> shortlist(const Contest& contest, size_t count);

}  // namespace camshaft::plan
