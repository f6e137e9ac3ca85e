#include "passes/scheme.h"

#include <algorithm>
#include <ranges>

#include "passes/products.h"

namespace camshaft::passes {

bool matches_pattern(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  // Taking each piece at its first chance leaves the most for the rest.
  while (true) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return name.ends_with(pattern);
    const size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + star);
  }
}

const LayerPrecision* Scheme::override_of(const Node& node) const {
  for (const LayerPrecision& entry : std::views::reverse(overrides)) {
    const auto is_named = [&](const std::string& name) { return matches_pattern(entry.pattern, name); };
    if (std::ranges::any_of(node.origins, is_named)) return &entry;
  }
  return nullptr;
}

Precision Scheme::asked_of(const Node& node) const {
  const LayerPrecision* entry = override_of(node);
  return entry != nullptr ? entry->precision : precision;
}

Precision Scheme::float_precision_of(const Node& node) const {
  if (const Precision asked = asked_of(node); !is_8_bit(asked)) return asked;
  if (!is_8_bit(precision)) return precision;
  return has_fp16 ? Precision::fp16 : Precision::fp32;
}

bool Scheme::is_lifted(const Node& node) const {
  return std::ranges::any_of(node.origins, [&](const std::string& name) { return lifted.contains(name); });
}

bool Scheme::quantizes() const {
  return is_8_bit(precision) || std::ranges::any_of(overrides, is_8_bit, &LayerPrecision::precision);
}

bool Scheme::narrows() const {
  const auto is_narrow = [](Precision each) { return each != Precision::fp32; };
  return has_fp16 &&
         (is_narrow(precision) || std::ranges::any_of(overrides, is_narrow, &LayerPrecision::precision));
}

void note_overrides(Graph& graph, const Scheme& scheme) {
  for (Node& node : graph.nodes()) {
    const LayerPrecision* entry = scheme.override_of(node);
    if (entry == nullptr || entry->precision == scheme.precision || !node.note.empty()) continue;
    const bool is_overruled = multiplies_codes(node) && !is_8_bit(entry->precision);
    node.note = fmt::format("{} the layer precision {}",
                            is_overruled ? "the model's own quantisation outranks" : "it is set by",
                            in_quotes(entry->pattern));
  }
}

}  // namespace camshaft::passes
