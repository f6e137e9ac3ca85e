#include "engine/faults/cures.h"

#include <algorithm>

#include "engine/state.h"
#include "passes/scheme.h"

namespace camshaft::engine {
namespace {

std::vector<Options> cures_by_layer(const Workshop& workshop, const Finding& finding) {
  constexpr size_t most_patterns = 16;
  std::vector<Options> cures;
  for (const Remedy& remedy : finding.remedies) {
    std::vector<LayerPrecision> added;
    for (const std::string& pattern : remedy) added.push_back({pattern, Precision::fp32});
    added = overrides_in_effect(std::move(added), workshop.engine());
    if (added.empty() || added.size() > most_patterns) continue;
    added.insert(added.begin(), workshop.origin().recipe.layer_precisions.begin(),
                 workshop.origin().recipe.layer_precisions.end());
    if (std::ranges::count(cures, added, &Options::layer_precisions) == 0)
      cures.push_back({.layer_precisions = added});
  }
  return cures;
}

/// Those that cost least speed come first. Other kernels are tried only for a step that should have been
/// right.
std::vector<Options> possible_cures(const Workshop& workshop, const Finding& finding) {
  const Recipe& recipe = workshop.origin().recipe;
  const plan::Device& device = workshop.engine().state().backend->device();
  const Precision precision = workshop.engine().precision();
  const bool has_overrides = !recipe.layer_precisions.empty();
  std::vector<Options> cures;
  if (precision != Precision::fp32 || has_overrides) cures = cures_by_layer(workshop, finding);

  const Suspect& suspect = *finding.suspect;
  if (suspect.kind != Suspect::Kind::overflow && suspect.step.tactic == name_of(KernelFamily::wgmma))
    cures.push_back({.newest_kernels = KernelFamily::mma});
  const bool is_8_bit = passes::is_8_bit(precision);
  if (is_8_bit && device.has_fp16) cures.push_back({.precision = Precision::fp16});
  if (precision != Precision::tf32 && precision != Precision::fp32 && device.has_bf16)
    cures.push_back({.precision = Precision::tf32});
  if (precision != Precision::fp32) cures.push_back({.precision = Precision::fp32});
  if (has_overrides) cures.push_back({.layer_precisions = {{"*", Precision::fp32}}});
  return cures;
}

}  // namespace

std::optional<Cure> find_cure(const Workshop& workshop, const Case& test, const Finding& finding) {
  const std::vector<Options> cures = possible_cures(workshop, finding);
  for (int64_t tried = 0; const Options& cure : cures) {
    Origin origin = workshop.origin();
    origin.recipe = origin.recipe.with(cure);
    const auto attempt =
        workshop.attempt(std::move(origin), test, {"trying cures", tried++, std::ssize(cures)});
    if (attempt && attempt->verdict.passed()) return Cure{cure, attempt->verdict.error};
  }
  return std::nullopt;
}

}  // namespace camshaft::engine
