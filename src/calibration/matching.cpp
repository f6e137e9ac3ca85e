#include "calibration/matching.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace camshaft::calibration {
namespace {

/// Inputs do not count, since unrelated models call theirs alike.
bool matches_next_to_nothing(const Names& missing, const Census& census) {
  constexpr ptrdiff_t one_in = 10;
  const auto is_inner = [&](const std::string& name) { return !census.inputs.contains(name); };
  const ptrdiff_t inner = std::ranges::count_if(census.factors, is_inner);
  return missing == census.factors || (inner - std::ranges::count_if(missing, is_inner)) * one_in < inner;
}

}  // namespace

void report_match(const Cache& cache, const std::string& place, const Census& census,
                  const Reporter& reporter) {
  Names missing = census.factors;
  std::vector<std::string_view> unknown;
  for (const auto& [name, range] : cache.ranges) {
    missing.erase(name);
    if (!census.activations.contains(name)) unknown.push_back(name);
  }
  std::string count =
      fmt::format("the cache matches {} of the {} tensors that the model's convolutions and products read",
                  census.factors.size() - missing.size(), census.factors.size());
  if (!unknown.empty())
    count += fmt::format(", and the model has no tensor for {} of its {} scales", unknown.size(),
                         cache.ranges.size());

  if (missing.empty()) {
    reporter.info("{}: {}", place, count);
  } else if (cache.provenance || !matches_next_to_nothing(missing, census)) {
    reporter.warn("{}: {}; layers that read a tensor with no scale, such as {}, stay in float", place, count,
                  in_quotes(*missing.begin()));
  } else {
    Error error = argument_error("this calibration cache seems to be for another model");
    error.detail(count).detail(fmt::format("it has no scale for {}", in_quotes(*missing.begin())));
    if (!unknown.empty()) error.detail(fmt::format("the model has no tensor {}", in_quotes(unknown.back())));
    throw error.within(place).hint(
        "give this model's own cache, or calibrate it on sample inputs with --calib FOLDER");
  }
}

}  // namespace camshaft::calibration
