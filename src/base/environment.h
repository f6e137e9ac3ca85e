#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace camshaft {

/// The value of an environment variable, for callers to whom an empty one is not the same as none.
inline std::optional<std::string_view> environment_if_set(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Camshaft sets none.
  return value != nullptr ? std::optional<std::string_view>(value) : std::nullopt;
}

/// The value of an environment variable, or "".
inline std::string environment(const char* name) {
  return std::string(environment_if_set(name).value_or(""));
}

}  // namespace camshaft
