#include "engine/faults/workshop.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "engine/builder.h"
#include "passes/scheme.h"

namespace camshaft::engine {

Verdict judge(const Engine& engine, const Data& outputs, const Data& expected,
              std::optional<double> tolerance) {
  Verdict verdict;
  for (size_t port = 0; port < engine.outputs().size(); ++port) {
    const Port& output = engine.outputs()[port];
    const auto wanted = expected.find(output.name);
    if (wanted == expected.end())
      throw argument_error("nothing is expected of output {}", in_quotes(output.name));
    const Difference difference = compare(outputs.at(output.name), wanted->second,
                                          tolerance.value_or(default_tolerance(engine, output.dtype)));
    verdict.error = std::fmax(verdict.error, difference.error);
    verdict.gravity = std::max(verdict.gravity, gravity_of(difference));
    if (difference.passed()) continue;
    if (verdict.passed())
      verdict.fault = fmt::format("in output {}, {}", in_quotes(output.name), difference.fault);
    verdict.failed.push_back(port);
  }
  return verdict;
}

std::vector<LayerPrecision> overrides_in_effect(std::vector<LayerPrecision> overrides, const Engine& engine) {
  std::erase_if(overrides, [&](const LayerPrecision& entry) {
    const auto matches = [&](const std::string& node) {
      return passes::matches_pattern(entry.pattern, node);
    };
    return std::ranges::none_of(
        engine.steps(), [&](const StepInfo& step) { return std::ranges::any_of(step.nodes, matches); });
  });
  return overrides;
}

Workshop::Workshop(Engine engine, const Options& options)
    : engine_(std::move(engine)),
      options_{.device = engine_.device(),
               .threads = options.threads,
               .cache_directory = options.cache_directory,
               .on_log = ignore_log,
               .on_progress = options.on_progress,
               .plugins = options.plugins},
      reporter_(options) {}

const Origin& Workshop::origin() const { return engine_.state().origin; }

Workshop::Attempt Workshop::build_and_judge(Origin origin, const Case& test, const Progress& progress) const {
  Options options = options_;
  if (options_.on_progress)
    options.on_progress = [&](const Progress&) { return options_.on_progress(progress); };
  const Engine engine = Builder({.origin = std::move(origin), .is_engine = true}, options).build_as_settled();
  return {engine, judge(engine, engine.run_data(test.inputs), test.expected, test.tolerance)};
}

std::optional<Workshop::Attempt> Workshop::attempt(Origin origin, const Case& test,
                                                   const Progress& progress) const {
  try {
    return build_and_judge(std::move(origin), test, progress);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::cancelled) throw;
    reporter_.debug("{}: a trial is passed over: {}", progress.stage, error.what());
    return std::nullopt;
  }
}

}  // namespace camshaft::engine
