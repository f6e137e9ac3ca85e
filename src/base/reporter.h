#pragma once

#include <fmt/core.h>

#include <functional>
#include <string_view>
#include <utility>

#include "camshaft/progress.h"

namespace camshaft {

struct Options;

/// An `on_log` for work whose warnings have been given already, or are of no use.
inline void ignore_log(Severity /*severity*/, std::string_view /*line*/) {}

/// Carries log lines and progress to the caller's callbacks. Use it from the calling thread only.
class Reporter {
 public:
  Reporter() = default;
  explicit Reporter(const Options& options);
  static Reporter silent();

  template <class... Args>
  void debug(fmt::format_string<Args...> format, Args&&... args) const {
    log(Severity::debug, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) const {
    log(Severity::info, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) const {
    log(Severity::warning, fmt::format(format, std::forward<Args>(args)...));
  }

  /// Throws if the caller asks to stop.
  void progress(std::string_view stage, size_t done, size_t total) const;

 private:
  void log(Severity severity, std::string_view line) const;

  std::function<void(Severity, std::string_view)> on_log_;
  std::function<bool(const Progress&)> on_progress_;
};

}  // namespace camshaft
