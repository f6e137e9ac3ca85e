// The forms that trtexec's values take. Each parser throws an argument error that shows the right form.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "camshaft/engine.h"

namespace camshaft::camexec {

using Shape = std::vector<int64_t>;

/// Values by name. One `*` in a name stands for any text.
using NamedText = std::map<std::string, std::string, std::less<>>;
using NamedShapes = std::map<std::string, Shape, std::less<>>;

/// One entry of `--inputIOFormats` or `--outputIOFormats`.
struct IoFormat {
  std::optional<DType> dtype;
  bool allows_row_major = false;
  std::string text;
};

int64_t parse_integer(std::string_view text, int64_t least, int64_t most);
/// Zero or more, with or without a fraction.
double parse_amount(std::string_view text);
/// The position of `text` among choices written as "a|b|c".
size_t parse_choice(std::string_view text, std::string_view choices);
/// Expands a leading `~`, which a shell leaves alone after `--flag=`.
std::filesystem::path parse_path(std::string_view text);

/// "1x3x224x224" or "scalar".
Shape parse_shape(std::string_view text);
std::string text_of(const Shape& shape);
DType parse_type(std::string_view text);
/// trtexec's name for a type if it has one, such as "fp32", and else Camshaft's.
std::string_view type_name(DType dtype);

/// "name:value,'other:name':value".
NamedText parse_named_text(std::string_view text);
NamedShapes parse_named_shapes(std::string_view text);
/// "fp16:chw+hwc8,fp32:chw", or without the types.
std::vector<IoFormat> parse_io_formats(std::string_view text);
std::vector<double> parse_percentiles(std::string_view text);

/// "workspace:2G,dlaSRAM:1".
void check_pool_sizes(std::string_view text);
/// "+CUBLAS,-CUDNN".
void check_signed_list(std::string_view text);

bool name_matches(std::string_view pattern, std::string_view name);

/// The value under `name` itself, else under the longest pattern that matches it, else null.
template <class Named>
const typename Named::mapped_type* find_named(const Named& named, std::string_view name) {
  const typename Named::value_type* best = nullptr;
  for (const auto& entry : named) {
    if (entry.first == name) return &entry.second;
    if (name_matches(entry.first, name) && (best == nullptr || entry.first.size() > best->first.size()))
      best = &entry;
  }
  return best != nullptr ? &best->second : nullptr;
}

/// Throws unless `pattern` matches one of `ports`, which are the model's of one `side`: "input" or "output".
void require_port(std::string_view flag, std::string_view pattern, std::span<const Port> ports,
                  std::string_view side);

}  // namespace camshaft::camexec
