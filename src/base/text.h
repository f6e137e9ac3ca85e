#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

#include "camshaft/tensor.h"

namespace camshaft {

/// Text from a model in double quotes, with control characters and invalid UTF-8 escaped.
std::string in_quotes(std::string_view text);

/// Of the letters of ASCII only.
std::string lower_case(std::string text);

/// For example "512 B" or "97.5 MiB".
std::string format_bytes(double bytes);

/// The items as fmt prints them, with `separator` between.
template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += fmt::format("{}", item);
    first = false;
  }
  return text;
}

/// Types with a `str()` member print through fmt.
template <class T>
concept Printable = requires(const T& value) {
  { value.str() } -> std::same_as<std::string>;
};

}  // namespace camshaft

template <camshaft::Printable T>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(value.str(), context);
  }
};

template <>
struct fmt::formatter<camshaft::DType> : fmt::formatter<fmt::string_view> {
  auto format(camshaft::DType dtype, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(name_of(dtype), context);
  }
};
