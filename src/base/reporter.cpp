#include "base/reporter.h"

#include <cstdio>

#include "camshaft/error.h"
#include "camshaft/options.h"

namespace camshaft {

Reporter::Reporter(const Options& options) : on_log_(options.on_log), on_progress_(options.on_progress) {}

Reporter Reporter::silent() { return Reporter({.on_log = ignore_log}); }

void Reporter::progress(std::string_view stage, size_t done, size_t total) const {
  if (on_progress_ && !on_progress_({stage, static_cast<int64_t>(done), static_cast<int64_t>(total)}))
    throw Error(Error::Kind::cancelled, fmt::format("stopped while {}", stage));
}

void Reporter::log(Severity severity, std::string_view line) const {
  if (on_log_) {
    on_log_(severity, line);
  } else if (severity == Severity::warning) {
    fmt::print(stderr, "camshaft: warning: {}\n", line);
  }
}

}  // namespace camshaft
