// From a program to a plan: gathers offers, has the tuner choose, and packs the winners' weights.
#include "cuda/compile.h"

#include <unordered_map>

#include "base/allowance.h"
#include "base/environment.h"
#include "base/host_memory.h"
#include "base/numeric.h"
#include "base/parallel.h"
#include "base/parse.h"
#include "cuda/preparation.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/tactics.h"
#include "cuda/trial.h"
#include "ir/symbol_uses.h"
#include "plan/branches.h"
#include "plan/footprint.h"
#include "plan/sample.h"
#include "plan/stages.h"

namespace camshaft::cuda {
namespace {

size_t candidates_to_time() {
  const std::string text = environment("CAMSHAFT_CANDIDATES");
  const auto count = text.empty() ? plan::TunerSettings().candidates : parse_count<size_t>(text);
  if (!count) throw argument_error("CAMSHAFT_CANDIDATES must be a whole number, not {}", in_quotes(text));
  return *count;
}

/// The same for steps that differ only in which measurements they use, such as those for each class of a
/// detector.
std::string identity_of(const Problem& problem, const Signature& signature) {
  std::map<int, size_t> places;
  return with_late_symbols_as(problem.str(), signature, [&](int number) {
    const Symbol& symbol = signature.symbols[number];
    return fmt::format("<{} from {} to {} at {}>", places.emplace(number, places.size()).first->second,
                       symbol.range.least, symbol.range.most, symbol.usual);
  });
}

/// Measured sizes are only guessed, and a guess that the model cannot run at may make a tensor empty or vast.
bool has_sensible_sizes(const Problem& problem, const Signature& signature) {
  constexpr double most_elements = 1 << 27;
  const auto is_sensible = [&](const Operand& operand) {
    double elements = 1;
    for (const Dim& size : operand.shape())
      elements *= static_cast<double>(std::max<int64_t>(problem.at_usual(size), 0));
    return signature.stage_of(operand.shape()) == 0 || (elements > 0 && elements <= most_elements);
  };
  return is_sensible(problem.output) && std::ranges::all_of(problem.inputs, is_sensible);
}

/// What a trial's tensors may take. The rest is for padded weights, scratch and the driver's pages.
size_t room_for_trials(const std::optional<Context>& context) {
  if (!context) return unlimited_bytes;
  const auto scope = context->enter();
  const size_t room = std::min(Allowance::left(), free_device_bytes());
  return room - std::min(room / 2, size_t{64} << 20);
}

/// What is tried in a problem's place: itself, or a piece if it is large. Unset if nothing fits.
std::optional<Problem> problem_to_try(const Problem& problem, size_t room) {
  // Far beyond any cache, so a larger trial would rank the candidates the same and only take longer.
  constexpr size_t large_enough = size_t{512} << 20;
  if (room == unlimited_bytes) return problem;
  const std::optional<Problem> sample = plan::sample_within(problem, std::min(room, large_enough));
  return sample ? sample : plan::sample_within(problem, room);
}

/// One contest for each distinct problem of a program.
class Contests final : public plan::Workbench {
 public:
  Contests(const plan::Program& program, const Target& target, KernelStore& store,
           const std::optional<Context>& context, int threads)
      : signature_(program.signature), target_(target), store_(store), context_(context) {
    std::unordered_map<std::string, size_t> known;
    for (const plan::Step& step : program.steps) {
      const auto [entry, is_new] = known.emplace(identity_of(step.problem, signature_), examples_.size());
      if (is_new) examples_.push_back(&step);
      contest_of_step_.push_back(entry->second);
    }
    fields_.resize(examples_.size());
    tried_.resize(examples_.size());
    const size_t room = room_for_trials(context);
    run_jobs(fields_.size(), threads, [&](size_t i) {
      const Problem& whole = examples_[i]->problem;
      tried_[i] = has_sensible_sizes(whole, signature_) ? problem_to_try(whole, room) : whole;
      fields_[i] = gather_offers(tried_[i] ? *tried_[i] : whole, target);
    });
  }

  [[nodiscard]] std::vector<plan::Contest> list() const {
    std::vector<plan::Contest> contests;
    contests.reserve(fields_.size());
    for (size_t i = 0; i < fields_.size(); ++i) {
      const Problem& problem = examples_[i]->problem;
      std::string label = label_of(*examples_[i]);
      const bool is_sample = tried_[i] && tried_[i]->output.type != problem.output.type;
      if (is_sample) label += fmt::format(" on a sample of {}", tried_[i]->output.type);
      contests.push_back(plan::Contest::of(std::move(label), fields_[i]));
      // How long a sort or a search takes depends on the data, and random data may be the worst.
      contests.back().is_worth_a_trial =
          (problem.op.has_nest() || fields_[i].offers.size() > 1) && has_sensible_sizes(problem, signature_);
      contests.back().fits_a_trial = tried_[i].has_value();
      contests.back().is_sample = is_sample;
    }
    return contests;
  }

  /// With the time that the whole step would take, if only a sample was timed.
  [[nodiscard]] plan::Choice choice_for(size_t step, std::span<const plan::Verdict> verdicts) const {
    const size_t contest = contest_of_step_[step];
    plan::Choice choice = verdicts[contest].choice;
    const auto elements_of = [](const Problem& problem) {
      return static_cast<double>(std::max<int64_t>(problem.at_usual(product(problem.output.shape())), 1));
    };
    if (choice.tuned_ms)
      *choice.tuned_ms *= elements_of(examples_[contest]->problem) / elements_of(*tried_[contest]);
    return choice;
  }

  Digest identify(const plan::Entrant& entrant) override {
    return digest_of(fmt::format("time on {} with {} multiprocessors of {} for {}", target_.name,
                                 target_.multiprocessors, store_.key_of(kernel_of(entrant).source),
                                 tried_[entrant.contest].value()));
  }

  void compile(const plan::Entrant& entrant) override { store_.binary_of(kernel_of(entrant).source); }

  std::unique_ptr<plan::Trial> start_trial(size_t contest) override {
    if (!ground_) ground_.emplace(context_.value(), target_.sm, store_);
    return ground_->start(tried_[contest].value(), kernel_of({contest, fields_[contest].general}),
                          [this, contest](size_t candidate) { return kernel_of({contest, candidate}); });
  }

 private:
  [[nodiscard]] Kernel kernel_of(const plan::Entrant& entrant) const {
    return fields_[entrant.contest].offers[entrant.candidate].make();
  }

  const Signature& signature_;
  const Target& target_;
  KernelStore& store_;
  const std::optional<Context>& context_;
  std::vector<const plan::Step*> examples_;
  std::vector<std::optional<Problem>> tried_;
  std::vector<plan::Field<Kernel>> fields_;
  std::vector<size_t> contest_of_step_;
  std::optional<TrialGround> ground_;
};

/// Equal binaries and equal weights are kept once.
PlanData assemble(const plan::Program& program, std::vector<Prepared> prepared, KernelStore& store) {
  PlanData data = {.outline = program};
  std::map<Digest, int> binaries;
  std::map<Digest, size_t> weight_offsets;
  size_t weights_end = 0;
  for (size_t i = 0; i < prepared.size(); ++i) {
    Kernel& kernel = prepared[i].kernel;
    const auto [binary, is_new_binary] = binaries.emplace(store.key_of(kernel.source), binaries.size());
    if (is_new_binary) data.binaries.push_back(store.binary_of(kernel.source));
    PlanData::Step& step = data.steps.emplace_back(
        PlanData::Step{binary->second, std::move(kernel.launch), program.steps[i].inputs});
    step.operands.push_back(program.steps[i].output);
    for (const auto& [digest, blob] : prepared[i].constants) {
      const auto [offset, is_new] = weight_offsets.emplace(digest, weights_end);
      if (is_new) {
        data.weights.push_back(blob);
        weights_end += round_up(blob.size(), PlanData::weight_alignment);
      }
      step.operands.push_back({.offset = static_cast<int64_t>(offset->second)});
    }
    for (const Dim& bytes : kernel.scratch)
      step.operands.push_back({.buffer = plan::add_scratch(data.outline, static_cast<int>(i), bytes)});
  }
  return data;
}

std::vector<double> microseconds_of(std::span<const plan::Choice> choices) {
  std::vector<double> times;
  for (const plan::Choice& choice : choices)
    times.push_back(choice.tuned_ms ? 1000 * *choice.tuned_ms : cost::microseconds(0));
  return times;
}

CompiledProgram compile_program(const plan::Program& program, const Target& target, KernelStore& store,
                                const plan::Cache& cache, const std::optional<Context>& context,
                                const Settings& settings, const Reporter& reporter) {
  Contests contests(program, target, store, context, settings.threads);
  const std::vector<plan::Verdict> verdicts =
      plan::tune(contests.list(), contests, cache,
                 {context && settings.may_time ? candidates_to_time() : 0, settings.threads}, reporter);

  CompiledProgram compiled;
  for (size_t step = 0; step < program.steps.size(); ++step)
    compiled.choices.push_back(contests.choice_for(step, verdicts));
  compiled.data = assemble(
      program, prepare_steps(program, compiled.choices, target, store, settings.threads, reporter), store);
  // Branches take memory that a budget has not allowed for.
  if (!program.spare_bytes)
    plan::find_branches(program, microseconds_of(compiled.choices), compiled.data.outline);
  compiled.workspace_bytes = plan::placed_scratch_bytes(program, compiled.data.outline);
  return compiled;
}

}  // namespace

std::vector<CompiledProgram> compile_programs(std::span<const plan::Program> programs, const Target& target,
                                              const Nvrtc& compiler, const std::optional<Context>& context,
                                              const Settings& settings, const Reporter& reporter) {
  const plan::Cache cache(settings.cache_directory);
  cache.prepare(reporter);
  KernelStore store(compiler, target.sm, cache);
  Settings within_memory = settings;
  if (target.is_integrated && context) {
    const size_t room = std::min(Allowance::left(), free_host_bytes().value_or(unlimited_bytes));
    within_memory.threads =
        static_cast<int>(std::min<size_t>(1 + room / 2 / compiler_bytes, settings.threads));
  }
  Target with_compiler = target;
  with_compiler.nvrtc = compiler.version();
  std::vector<CompiledProgram> compiled;
  for (const plan::Program& program : programs)
    compiled.push_back(
        compile_program(program, with_compiler, store, cache, context, within_memory, reporter));
  return compiled;
}

}  // namespace camshaft::cuda
