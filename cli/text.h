// Words for the terminal: safe names, errors and tables.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "camshaft/comparison.h"
#include "camshaft/engine.h"
#include "camshaft/error.h"

namespace camshaft::cli {

template <class... Args>
Error bad_argument(fmt::format_string<Args...> format, Args&&... args) {
  return {Error::Kind::argument, fmt::format(format, std::forward<Args>(args)...)};
}

template <class... Args>
Error bad_file(fmt::format_string<Args...> format, Args&&... args) {
  return {Error::Kind::file, fmt::format(format, std::forward<Args>(args)...)};
}

/// Calls `work`, and names `place` in any error that it throws.
template <class Work>
auto at_place(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    error.within(place);
    throw;
  }
}

/// The text with control characters and invalid UTF-8 escaped, so that it cannot drive a terminal.
std::string printable(std::string_view text);
std::string in_quotes(std::string_view text);

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

/// For example "1 step" or "2 steps".
std::string counted(size_t count, std::string_view noun);
std::string in_mebibytes(size_t bytes);
/// Three or four significant digits, such as "0.0312 ms" or "57.3 ms".
std::string in_milliseconds(double milliseconds);
/// For example "cuda:0 (NVIDIA H100 80GB HBM3), fp16".
std::string describe_target(const Engine& engine);

/// Prints to stdout in aligned columns. A row's last cell is never padded, so it may be long.
void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

}  // namespace camshaft::cli
