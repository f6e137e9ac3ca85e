#include "shapes.h"

#include <algorithm>

#include "cli/text.h"
#include "log.h"

namespace camshaft::camexec {
namespace {

using cli::bad_argument;
using cli::in_quotes;

// camshaft.tensorrt reads and writes the same keys in an engine's metadata: see docs/engine-file.md.
constexpr const char* count_key = "tensorrt.profiles";

std::string range_key(int64_t profile, bool is_values, std::string_view input) {
  return fmt::format("{}.{}.{}.{}", count_key, profile, is_values ? "values" : "shape", input);
}

std::optional<Shape> stored_usual(const Engine& engine, const std::string& key) {
  const auto stored = engine.metadata().find(key);
  if (stored == engine.metadata().end()) return std::nullopt;
  const std::vector<std::string_view> bounds = cli::split(stored->second, ',');
  return cli::at_place(key, [&] { return parse_shape(bounds[bounds.size() / 2]); });
}

/// A bound that is missing copies the nearest one that is given.
std::optional<ShapeRange> range_in(const Profile& profile, std::string_view input) {
  const Shape* const least = find_named(profile.least, input);
  const Shape* const most = find_named(profile.most, input);
  const Shape* usual = find_named(profile.usual, input);
  if (usual == nullptr) usual = most != nullptr ? most : least;
  if (usual == nullptr) return std::nullopt;
  return ShapeRange{least != nullptr ? *least : *usual, *usual, most != nullptr ? *most : *usual};
}

void check_order(const ShapeRange& range, std::string_view input) {
  const auto is_within = [](const Shape& inner, const Shape& outer) {
    return std::ranges::equal(inner, outer, std::less_equal());
  };
  if (is_within(range.least, range.usual) && is_within(range.usual, range.most)) return;
  throw bad_argument("input {} is given the shapes {}, {} and {}", in_quotes(input), text_of(range.least),
                     text_of(range.usual), text_of(range.most))
      .hint("--minShapes, --optShapes and --maxShapes need one rank, and sizes that rise in that order");
}

void widen(ShapeRange& range, const ShapeRange& other, std::string_view input) {
  if (other.usual.size() != range.usual.size()) {
    throw bad_argument("input {} is {} in one profile and {} in another", in_quotes(input),
                       text_of(range.usual), text_of(other.usual))
        .hint("give it the same number of axes in all of them");
  }
  for (size_t axis = 0; axis < range.usual.size(); ++axis) {
    range.least[axis] = std::min(range.least[axis], other.least[axis]);
    range.most[axis] = std::max(range.most[axis], other.most[axis]);
  }
}

/// Each profile's range for `input`. Where there is none, --shapes stands for the first.
std::map<int64_t, ShapeRange> ranges_of(const Port& input, const Settings& settings) {
  std::map<int64_t, ShapeRange> ranges;
  for (const auto& [number, profile] : settings.profiles) {
    if (const std::optional<ShapeRange> range = range_in(profile, input.name)) ranges[number] = *range;
  }
  const Shape* const shape = find_named(settings.shapes, input.name);
  if (ranges.empty() && shape != nullptr) ranges[0] = ShapeRange::fixed(*shape);
  return ranges;
}

void set_open_axes_to_one(Options& options, const Port& input) {
  if (input.is_sequence || input.is_optional || std::ranges::count(input.axes, -1, &Axis::size) == 0) return;
  Shape shape;
  for (const Axis& axis : input.axes) shape.push_back(axis.size < 0 ? 1 : axis.size);
  warn("Input {} is {} and was given no shape, so it is built as {}; --shapes chooses another",
       in_quotes(input.name), describe(input), text_of(shape));
  options.shapes[input.name] = ShapeRange::fixed(shape);
}

}  // namespace

bool is_shape_tensor(const Port& input, const Shape& numbers) {
  const bool holds_integers = input.dtype == DType::i32 || input.dtype == DType::i64;
  if (!holds_integers || !input.has_rank || input.is_sequence || input.axes.size() > 1) return false;
  return std::ssize(numbers) == (input.axes.empty() ? 1 : input.axes[0].size);
}

void check_shape_names(const Settings& settings, std::span<const Port> inputs) {
  const auto check = [&](std::string_view flag, const NamedShapes& shapes) {
    for (const auto& [name, shape] : shapes) require_port(flag, name, inputs, "input");
  };
  check("--shapes", settings.shapes);
  for (const auto& [number, profile] : settings.profiles) {
    check("--minShapes", profile.least);
    check("--optShapes", profile.usual);
    check("--maxShapes", profile.most);
  }
}

void set_shapes(Options& options, const Settings& settings, std::span<const Port> inputs) {
  check_shape_names(settings, inputs);
  const size_t count = settings.profiles.size();
  if (count > 1) options.metadata[count_key] = fmt::to_string(count);
  for (const Port& input : inputs) {
    const std::map<int64_t, ShapeRange> ranges = ranges_of(input, settings);
    if (ranges.empty()) set_open_axes_to_one(options, input);
    for (const auto& [number, range] : ranges) {
      check_order(range, input.name);
      const bool is_values = is_shape_tensor(input, range.usual);
      // For an int64[1], "1" may only repeat the shape, and then scripts bind it on the device.
      const bool may_be_shape = range.least == input.usual_shape() && range.most == range.least;
      if (is_values || count > 1) {
        options.metadata[range_key(number, is_values && !may_be_shape, input.name)] =
            fmt::format("{},{},{}", text_of(range.least), text_of(range.usual), text_of(range.most));
      }
      if (!is_values) widen(options.shapes.try_emplace(input.name, range).first->second, range, input.name);
    }
  }
}

void check_used_profile(const Engine& engine, const Settings& settings) {
  if (settings.used_profile == 0) return;
  const auto count = engine.metadata().find(count_key);
  const auto parse_count = [&] { return parse_integer(count->second, 1, most_profiles); };
  if (count != engine.metadata().end() && settings.used_profile < cli::at_place(count_key, parse_count))
    return;
  throw bad_argument("the engine has no profile {}", settings.used_profile)
      .within("--useProfile")
      .hint("give the sizes to run with --shapes");
}

std::optional<Shape> shape_to_run(const Port& input, const Engine& engine, const Settings& settings) {
  if (const Shape* const shape = find_named(settings.shapes, input.name)) return *shape;
  const std::map<int64_t, ShapeRange> ranges = ranges_of(input, settings);
  if (const auto given = ranges.find(settings.used_profile); given != ranges.end())
    return given->second.usual;
  const std::optional<Shape> values =
      stored_usual(engine, range_key(settings.used_profile, true, input.name));
  return values ? values : stored_usual(engine, range_key(settings.used_profile, false, input.name));
}

}  // namespace camshaft::camexec
