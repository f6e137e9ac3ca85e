#include "grammar.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "cli/text.h"

namespace camshaft::camexec {
namespace {

using cli::bad_argument;
using cli::in_quotes;
using cli::split;

struct TypeName {
  std::string_view name;
  DType dtype;
};

constexpr auto type_names = std::to_array<TypeName>({{"fp32", DType::f32},
                                                     {"fp16", DType::f16},
                                                     {"bf16", DType::bf16},
                                                     {"int8", DType::i8},
                                                     {"fp8", DType::f8e4m3fn},
                                                     {"int32", DType::i32},
                                                     {"int64", DType::i64},
                                                     {"bool", DType::boolean},
                                                     {"uint8", DType::u8},
                                                     {"int4", DType::i4}});

/// Row-major comes first.
constexpr std::string_view layout_names =
    "chw|chw2|chw4|chw16|chw32|hwc|hwc8|hwc16|dhwc|dhwc8|cdhw32|dla_linear|dla_hwc4";

template <class Number>
std::optional<Number> whole_number(std::string_view text) {
  text = cli::trim(text);
  Number number = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
  return fault == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// A list may end in a comma, as those that scripts assemble do.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items = split(list, ',');
  if (items.back().empty()) items.pop_back();
  return items;
}

std::pair<std::string_view, std::string_view> name_and_value(std::string_view item) {
  const bool is_quoted = item.starts_with('\'');
  const size_t colon = is_quoted ? item.find('\'', 1) + 1 : item.rfind(':');
  const auto quotes = std::ranges::count(item, '\'');
  if (quotes != (is_quoted ? 2 : 0) || colon == 0 || colon >= item.size() || item[colon] != ':') {
    throw bad_argument("{} is not a name and a value", in_quotes(item))
        .hint("write name:value, or 'name':value if the value holds a colon, with commas between them");
  }
  return {is_quoted ? item.substr(1, colon - 2) : item.substr(0, colon), item.substr(colon + 1)};
}

}  // namespace

int64_t parse_integer(std::string_view text, int64_t least, int64_t most) {
  const std::optional<int64_t> number = whole_number<int64_t>(text);
  if (number && *number >= least && *number <= most) return *number;
  throw bad_argument("{} is not a whole number from {} to {}", in_quotes(text), least, most);
}

double parse_amount(std::string_view text) {
  const std::optional<double> number = whole_number<double>(text);
  if (number && std::isfinite(*number) && *number >= 0) return *number;
  throw bad_argument("{} is not a number of 0 or more", in_quotes(text));
}

size_t parse_choice(std::string_view text, std::string_view choices) {
  const std::vector<std::string_view> names = split(choices, '|');
  const auto found = std::ranges::find(names, text);
  if (found != names.end()) return found - names.begin();
  throw bad_argument("{} is not one of {}", in_quotes(text), fmt::join(names, ", "));
}

std::filesystem::path parse_path(std::string_view text) {
  const char* const home = std::getenv("HOME");
  return home != nullptr && text.starts_with("~/") ? fmt::format("{}{}", home, text.substr(1))
                                                   : std::string(text);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (const std::string_view digits : split(text, 'x')) {
    // The values of a shape tensor may be negative. The library refuses a negative size.
    const std::optional<int64_t> size = whole_number<int64_t>(digits);
    if (!size) throw bad_argument("{} is not a shape", in_quotes(text)).hint("write 1x3x224x224, or scalar");
    shape.push_back(*size);
  }
  return shape;
}

std::string text_of(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x"));
}

DType parse_type(std::string_view text) {
  std::array<std::string_view, type_names.size()> names;
  std::ranges::transform(type_names, names.begin(), &TypeName::name);
  return type_names.at(parse_choice(text, fmt::to_string(fmt::join(names, "|")))).dtype;
}

std::string_view type_name(DType dtype) {
  const auto* const found = std::ranges::find(type_names, dtype, &TypeName::dtype);
  return found != type_names.end() ? found->name : name_of(dtype);
}

NamedText parse_named_text(std::string_view text) {
  NamedText named;
  for (const std::string_view item : items_of(text)) {
    const auto [name, value] = name_and_value(item);
    named[std::string(name)] = value;
  }
  return named;
}

NamedShapes parse_named_shapes(std::string_view text) {
  NamedShapes shapes;
  for (const auto& [name, value] : parse_named_text(text)) shapes[name] = parse_shape(value);
  return shapes;
}

std::vector<IoFormat> parse_io_formats(std::string_view text) {
  std::vector<IoFormat> formats;
  for (std::string_view item : items_of(text)) {
    IoFormat& format = formats.emplace_back(IoFormat{.text = std::string(item)});
    if (const size_t colon = item.find(':'); colon != std::string_view::npos) {
      format.dtype = parse_type(item.substr(0, colon));
      item.remove_prefix(colon + 1);
    }
    for (const std::string_view layout : split(item, '+'))
      format.allows_row_major |= parse_choice(layout, layout_names) == 0;
  }
  return formats;
}

std::vector<double> parse_percentiles(std::string_view text) {
  std::vector<double> percentiles;
  for (const std::string_view item : items_of(text)) {
    if (percentiles.emplace_back(parse_amount(item)) > 100)
      throw bad_argument("{} is not a percentile from 0 to 100", in_quotes(item));
  }
  return percentiles;
}

void check_pool_sizes(std::string_view text) {
  for (const auto& [pool, size] : parse_named_text(text)) {
    parse_choice(pool, "workspace|dlaSRAM|dlaLocalDRAM|dlaGlobalDRAM|tacticSharedMem");
    parse_amount(
        size.substr(0, size.find_last_of("0123456789.") + 1));  // Each release reads units its own way.
  }
}

void check_signed_list(std::string_view text) {
  for (const std::string_view item : items_of(text)) {
    if (!item.starts_with('+') && !item.starts_with('-'))
      throw bad_argument("{} begins with neither + nor -", in_quotes(item));
  }
}

bool name_matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  return name.starts_with(pattern.substr(0, star)) && name.substr(star).ends_with(pattern.substr(star + 1));
}

void require_port(std::string_view flag, std::string_view pattern, std::span<const Port> ports,
                  std::string_view side) {
  if (std::ranges::any_of(ports, [&](const Port& port) { return name_matches(pattern, port.name); })) return;
  Error error = bad_argument("{} names {}, but the model has no such {}", flag, in_quotes(pattern), side);
  for (const Port& port : ports)
    error.detail(fmt::format("it has {}  {}", in_quotes(port.name), cli::printable(describe(port))));
  throw std::move(error);
}

}  // namespace camshaft::camexec
