#pragma once

#include <string>

#include "base/reporter.h"
#include "calibration/cache.h"
#include "calibration/census.h"

namespace camshaft::calibration {

/// Logs how many of the model's factors have a scale in `cache`, which was read from `place`. Throws if it is
/// another program's and next to none do.
void report_match(const Cache& cache, const std::string& place, const Census& census,
                  const Reporter& reporter);

}  // namespace camshaft::calibration
