#include "camshaft/options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

namespace camshaft {
namespace {

constexpr auto precision_names =
    std::to_array<std::string_view>({"fp32", "fp16", "tf32", "bf16", "int8", "fp8"});
constexpr auto method_names = std::to_array<std::string_view>({"minmax", "entropy", "percentile", "mse"});
constexpr auto family_names = std::to_array<std::string_view>({"plain", "mma", "wgmma"});

template <class Enum>
Enum parse_name(std::string_view what, std::span<const std::string_view> names, std::string_view text) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    throw argument_error("there is no {} {}", what, in_quotes(text))
        .hint(fmt::format("choose one of {}", join(names, ", ")));
  }
  return static_cast<Enum>(found - names.begin());
}

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.push_back(text);
  return parts;
}

Error bad_shape(std::string_view shape, std::string_view part, std::string_view fault) {
  return argument_error("in the shape {}, {} {}", in_quotes(shape), in_quotes(part), fault)
      .hint("write sizes as 1x3x224x224, and a range as least..usual..most: 1..8..32x3x224x224");
}

int64_t parse_size(std::string_view shape, std::string_view digits) {
  const std::optional<int64_t> size = parse_count(digits);
  if (!size) throw bad_shape(shape, digits, "is not a size");
  return *size;
}

}  // namespace

std::string_view name_of(Precision precision) { return precision_names.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view text) {
  return parse_name<Precision>("precision", precision_names, text);
}

std::string_view name_of(KernelFamily family) { return family_names.at(static_cast<size_t>(family)); }

KernelFamily parse_kernel_family(std::string_view text) {
  return parse_name<KernelFamily>("kernel family", family_names, text);
}

std::string_view name_of(CalibrationMethod method) { return method_names.at(static_cast<size_t>(method)); }

CalibrationMethod parse_calibration_method(std::string_view text) {
  if (text == "min-max" || text == "min_max") return CalibrationMethod::min_max;
  return parse_name<CalibrationMethod>("calibration method", method_names, text);
}

LayerPrecision LayerPrecision::parse(std::string_view text) {
  const size_t equals = text.rfind('=');  // A node's name may hold one too.
  if (equals == 0 || equals == std::string_view::npos) {
    throw argument_error("{} is not a pattern and a precision", in_quotes(text))
        .hint("write PATTERN=TYPE, as in /model.22/*=fp16");
  }
  return {std::string(text.substr(0, equals)), parse_precision(text.substr(equals + 1))};
}

size_t parse_bytes(std::string_view text) {
  const auto refusal = [&](std::string_view fault) {
    return argument_error("{} {}", in_quotes(text), fault)
        .hint("write an amount such as 512MiB, 2GiB or 1.5GB");
  };
  double count = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
  std::string unit = lower_case({end, text.end()});
  std::erase(unit, ' ');
  // K, M, G and T alone are powers of 1024, as they are to Docker and the kernel.
  const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  const std::string rest = unit.substr(power > 0 ? 1 : 0);
  const bool is_unit = rest.empty() || rest == "b" || (power > 0 && (rest == "i" || rest == "ib"));
  if (fault != std::errc() || !std::isfinite(count) || !is_unit) throw refusal("is not an amount of memory");
  const double bytes = count * std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(power));
  if (bytes < 1) throw refusal("is less than a byte");
  if (bytes > 0x1p62) throw refusal("is more than any device has");
  return static_cast<size_t>(std::llround(bytes));
}

ShapeRange ShapeRange::parse(std::string_view text) {
  ShapeRange range;
  if (text == "scalar") return range;
  for (const std::string_view axis : split(text, "x")) {
    std::vector<int64_t> sizes;
    for (const std::string_view digits : split(axis, "..")) sizes.push_back(parse_size(text, digits));
    if (sizes.size() != 1 && sizes.size() != 3) throw bad_shape(text, axis, "needs one size or three");
    if (!std::ranges::is_sorted(sizes)) throw bad_shape(text, axis, "does not ascend");
    range.least.push_back(sizes.front());
    range.usual.push_back(sizes[sizes.size() / 2]);
    range.most.push_back(sizes.back());
  }
  return range;
}

}  // namespace camshaft
