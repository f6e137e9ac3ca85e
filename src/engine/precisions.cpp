#include "engine/precisions.h"

#include <set>

namespace camshaft::engine {

Precision precision_on(const plan::Device& device, Precision wanted) {
  switch (wanted) {
    case Precision::fp16: return device.has_fp16 ? wanted : Precision::fp32;
    // FP16 would not do for these two: they are chosen for their range.
    case Precision::tf32:
    case Precision::bf16: return device.has_bf16 ? wanted : Precision::fp32;
    case Precision::fp8: return device.has_fp8 ? wanted : precision_on(device, Precision::fp16);
    default: return wanted;
  }
}

passes::Scheme scheme_for(const Recipe& recipe, const plan::Device& device) {
  passes::Scheme scheme = {.precision = precision_on(device, recipe.precision),
                           .overrides = recipe.layer_precisions,
                           .ranges = recipe.ranges(),
                           .has_fp16 = device.has_fp16,
                           .has_fp8 = device.has_fp8,
                           .has_mma = recipe.newest_kernels != KernelFamily::plain};
  for (LayerPrecision& entry : scheme.overrides) entry.precision = precision_on(device, entry.precision);
  if (recipe.lifted) scheme.lifted.insert(recipe.lifted->begin(), recipe.lifted->end());
  return scheme;
}

void announce_fallbacks(const Recipe& recipe, const Options& options, const plan::Device& device,
                        const Reporter& reporter) {
  std::set<Precision> all = {recipe.precision};
  for (const LayerPrecision& entry : recipe.layer_precisions) all.insert(entry.precision);
  for (const Precision wanted : all) {
    const Precision actual = precision_on(device, wanted);
    if (actual == wanted) continue;
    const std::string line = fmt::format("{0} runs in {1}, not {2}; a saved engine will use {2} on a GPU{3}",
                                         device.has_fp16 ? device.name : "the CPU", name_of(actual),
                                         name_of(wanted), wanted == Precision::fp16 ? "" : " that has it");
    if (options.precision || !options.layer_precisions.empty()) {
      reporter.warn("{}", line);
    } else {
      reporter.info("{}", line);
    }
  }
}

}  // namespace camshaft::engine
