#include "engine/untied_engine.h"

#include <set>

#include "engine/builder.h"

namespace camshaft::engine {
namespace {

bool has_tied_axes(const Signature& signature) {
  std::set<int> seen;
  for (const NamedType& input : signature.inputs) {
    for (const Dim& size : input.type.shape) {
      if (size.as_atom() != nullptr && !seen.insert(size.as_atom()->number).second) return true;
    }
  }
  return false;
}

}  // namespace

std::shared_ptr<UntiedEngine> UntiedEngine::beside(const Engine::State& engine, Options options) {
  if (!has_tied_axes(engine.summary.signature)) return nullptr;
  // The caller's functions need not outlive the build.
  options.on_log = ignore_log;
  options.on_progress = nullptr;
  options.calibration = {};
  options.device = engine.backend->device().id;
  auto untied = std::make_shared<UntiedEngine>();
  untied->origin_ = engine.origin;
  untied->options_ = std::move(options);
  return untied;
}

std::shared_ptr<const Engine::State> UntiedEngine::for_inputs(std::span<const GivenType> inputs,
                                                              const std::function<bool()>& keep_going) {
  const std::scoped_lock lock(mutex_);
  if (built_) return built_;
  Options options = options_;
  if (keep_going) options.on_progress = [&](const Progress&) { return keep_going(); };
  return built_ = Builder({.origin = origin_, .is_engine = true}, options).build_untied(inputs);
}

}  // namespace camshaft::engine
