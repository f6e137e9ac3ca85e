#include "engine/recipe.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/parse.h"
#include "calibration/cache.h"
#include "passes/scheme.h"

namespace camshaft::engine {
namespace {

// These keys are part of the file format.
constexpr std::string_view precision_key = "precision";
constexpr std::string_view kernels_key = "kernels";
constexpr std::string_view shape_prefix = "shape:";
constexpr std::string_view layers_key = "layer precisions";
constexpr std::string_view max_error_key = "max error";
constexpr std::string_view memory_key = "memory";
constexpr std::string_view scales_key = "scales";
constexpr std::string_view lifted_key = "lifted";

/// Each item follows its length and a colon, since a node's name may hold anything.
std::string packed(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += fmt::format("{}:{}", item.size(), item);
  return text;
}

std::vector<std::string> unpacked(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const size_t colon = text.find(':');
    const std::optional<size_t> length = parse_count<size_t>(text.substr(0, colon));
    if (colon == std::string_view::npos || !length || *length >= text.size() - colon)
      throw file_error("this is not a list");
    items.emplace_back(text.substr(colon + 1, *length));
    text.remove_prefix(colon + 1 + *length);
  }
  return items;
}

/// What `LayerPrecision::parse` reads.
std::vector<std::string> texts_of(const std::vector<LayerPrecision>& layers) {
  std::vector<std::string> texts;
  texts.reserve(layers.size());
  for (const auto& [pattern, precision] : layers)
    texts.push_back(fmt::format("{}={}", pattern, name_of(precision)));
  return texts;
}

double checked_max_error(double bound) {
  if (std::isfinite(bound) && bound > 0) return bound;
  throw argument_error("the largest error must be above 0, not {}", bound).hint("0.01 allows one per cent");
}

/// What `ShapeRange::parse` reads.
std::string text_of(const ShapeRange& range) {
  std::vector<std::string> axes;
  for (size_t axis = 0; axis < range.usual.size(); ++axis) {
    const std::array sizes = {range.least[axis], range.usual[axis], range.most[axis]};
    axes.push_back(std::ranges::count(sizes, sizes[0]) == 3 ? std::to_string(sizes[0]) : join(sizes, ".."));
  }
  return axes.empty() ? "scalar" : join(axes, "x");
}

ShapeRange checked(const std::string& input, const ShapeRange& range) {
  try {
    if (range.least.size() != range.usual.size() || range.most.size() != range.usual.size()) {
      throw argument_error("the least, usual and most shapes have {}, {} and {} axes, which must agree",
                           range.least.size(), range.usual.size(), range.most.size());
    }
    return ShapeRange::parse(text_of(range));
  } catch (Error& error) {
    error.within(fmt::format("input {}", in_quotes(input)));
    throw;
  }
}

bool has_shape(const Signature& signature, const std::string& name, const ShapeRange& range) {
  const auto input = std::ranges::find(signature.inputs, name, &NamedType::name);
  if (input == signature.inputs.end()) return false;
  ShapeRange actual = {.usual = evaluate(input->type.shape, signature.usual_sizes())};
  for (const Dim& size : input->type.shape) {
    actual.least.push_back(size.range().least);
    actual.most.push_back(size.range().most);
  }
  return actual == range;
}

bool understand(Recipe& recipe, const std::string& key, const std::string& value) {
  try {
    if (key == precision_key) {
      recipe.precision = parse_precision(value);
    } else if (key == kernels_key) {
      recipe.newest_kernels = parse_kernel_family(value);
    } else if (key.starts_with(shape_prefix)) {
      recipe.shapes[key.substr(shape_prefix.size())] = ShapeRange::parse(value);
    } else if (key == layers_key) {
      for (const std::string& text : unpacked(value))
        recipe.layer_precisions.push_back(LayerPrecision::parse(text));
    } else if (key == max_error_key) {
      double bound = 0;
      std::from_chars(value.data(), value.data() + value.size(), bound);
      recipe.max_error = checked_max_error(bound);
    } else if (key == memory_key) {
      recipe.memory = parse_bytes(value);
    } else if (key == scales_key) {
      recipe.scales = calibration::Cache::parse(value).text;
    } else if (key == lifted_key) {
      recipe.lifted = unpacked(value);
    } else {
      return false;
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool Recipe::needs_scales() const {
  return passes::is_8_bit(precision) ||
         std::ranges::any_of(layer_precisions, passes::is_8_bit, &LayerPrecision::precision);
}

passes::Ranges Recipe::ranges() const { return calibration::Cache::parse(scales).ranges; }

Recipe Recipe::from(const Entries& entries, const Reporter& reporter) {
  Recipe recipe;
  for (const auto& [key, value] : entries) {
    if (understand(recipe, key, value)) continue;
    reporter.warn("ignoring the engine's option {} = {}, which needs a later release of Camshaft",
                  in_quotes(key), in_quotes(value));
  }
  return recipe;
}

Entries Recipe::entries() const {
  Entries entries;
  entries.emplace(precision_key, name_of(precision));
  // "Any family" is left unsaid, so that it takes in those of later releases.
  if (newest_kernels != Recipe().newest_kernels) entries.emplace(kernels_key, name_of(newest_kernels));
  for (const auto& [input, range] : shapes)
    entries.emplace(std::string(shape_prefix) + input, text_of(range));
  if (!layer_precisions.empty()) entries.emplace(layers_key, packed(texts_of(layer_precisions)));
  if (max_error) entries.emplace(max_error_key, fmt::format("{}", *max_error));
  if (memory) entries.emplace(memory_key, std::to_string(*memory));
  if (!scales.empty()) entries.emplace(scales_key, scales);
  if (lifted) entries.emplace(lifted_key, packed(*lifted));
  return entries;
}

Recipe Recipe::with(const Options& options) const {
  Recipe recipe = *this;
  recipe.precision = options.precision.value_or(precision);
  recipe.newest_kernels = options.newest_kernels.value_or(newest_kernels);
  if (!options.layer_precisions.empty()) recipe.layer_precisions = options.layer_precisions;
  if (options.memory == 0)
    throw argument_error("the memory budget is 0").hint("leave it unset to use what is free");
  if (options.memory) recipe.memory = options.memory;
  if (options.max_error) recipe.max_error = checked_max_error(*options.max_error);
  if (recipe.precision != precision || recipe.layer_precisions != layer_precisions ||
      recipe.max_error != max_error)
    recipe.lifted.reset();
  for (const auto& [input, range] : options.shapes) recipe.shapes[input] = checked(input, range);
  return recipe;
}

std::vector<std::string> Recipe::differences(const Recipe& wanted, const Signature& signature) const {
  std::vector<std::string> found;
  if (wanted.precision != precision)
    found.push_back(fmt::format("precision {}, not {}", name_of(precision), name_of(wanted.precision)));
  if (wanted.newest_kernels != newest_kernels) {
    found.push_back(
        fmt::format("kernels up to {}, not {}", name_of(newest_kernels), name_of(wanted.newest_kernels)));
  }
  if (wanted.layer_precisions != layer_precisions) {
    found.push_back(fmt::format("layer precisions {}, not {}",
                                in_quotes(join(texts_of(layer_precisions), " ")),
                                in_quotes(join(texts_of(wanted.layer_precisions), " "))));
  }
  if (wanted.max_error && wanted.max_error != max_error) {
    found.push_back(max_error ? fmt::format("a largest error of {}, not {}", *max_error, *wanted.max_error)
                              : "no bound on its error");
  }
  for (const auto& [input, range] : wanted.shapes) {
    const auto own = shapes.find(input);
    if ((own != shapes.end() && own->second == range) || has_shape(signature, input, range)) continue;
    found.push_back(fmt::format("input {} as {}, not {}", in_quotes(input),
                                own != shapes.end() ? text_of(own->second) : "the model declares it",
                                text_of(range)));
  }
  return found;
}

}  // namespace camshaft::engine
