// trtexec's log: a time and a level before each line, with warnings and errors on stderr.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

namespace camshaft::camexec {

enum class Level : char { verbose = 'V', info = 'I', warning = 'W', error = 'E' };

/// Each line of `text` gets its own prefix, and its control characters escaped.
void write_log(Level level, std::string_view text);

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write_log(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write_log(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

/// The library's advice names the options of `camshaft`. This gives it with the flags of `camexec`.
std::string with_own_flags(std::string message);

}  // namespace camshaft::camexec
