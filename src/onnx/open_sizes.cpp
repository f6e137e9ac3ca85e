#include "onnx/open_sizes.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"

namespace camshaft::onnx {
namespace {

/// One size that the model leaves open, perhaps on several axes.
struct OpenSize {
  std::string name;
  Interval range;
  int64_t usual = 1;
  std::optional<std::string_view> given_for;  // The input whose range bounds it.
};

bool is_named(const Dimension& dimension) { return !dimension.name.empty() && dimension.name != "?"; }

/// Symbols are printed bare, in messages and in the text that identifies an operation, beside counters such
/// as "i0".
std::string as_identifier(std::string_view text) {
  std::string name(text);
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  const size_t first = name.starts_with('i') ? 1 : 0;
  return first < name.size() && std::isdigit(name[first]) != 0 ? "size_" + name : name;
}

int64_t typical_size(size_t axis, size_t rank) {
  if (axis == 0) return 1;
  if (rank < 4) return 128;  // A sequence.
  if (rank > 4) return axis == 1 ? 3 : 32;
  return axis == 1 ? 3 : 224;
}

std::string describe_range(const ShapeRange& range) {
  std::vector<std::string> axes;
  for (size_t k = 0; k < range.usual.size(); ++k) {
    axes.push_back(range.least[k] == range.most[k]
                       ? std::to_string(range.usual[k])
                       : fmt::format("{}..{}..{}", range.least[k], range.usual[k], range.most[k]));
  }
  return join(axes, "x");
}

std::vector<Dimension> declared_shape(const ValueInfo& input, const ShapeRange* range) {
  if (input.shape) return *input.shape;
  if (range != nullptr) return std::vector<Dimension>(range->usual.size());
  if (!input.container.empty()) return {};
  throw model_error("input {} does not say how many axes it has", in_quotes(input.name))
      .hint("give its shape with --shape");
}

void check_names(std::span<const ValueInfo> inputs, const std::map<std::string, ShapeRange>& ranges) {
  for (const auto& [name, range] : ranges) {
    if (std::ranges::count(inputs, name, &ValueInfo::name) > 0) continue;
    Error error = argument_error("a shape was given for {}, but the model has no such input; its inputs are",
                                 in_quotes(name));
    for (const ValueInfo& input : inputs)
      error.detail(fmt::format("{}  {}", in_quotes(input.name), input.shape ? describe(*input.shape) : ""));
    throw Error(error);
  }
}

void check_range(std::string_view input, std::span<const Dimension> shape, const ShapeRange& range) {
  bool ordered = range.least.size() == range.usual.size() && range.most.size() == range.usual.size();
  for (size_t k = 0; ordered && k < range.usual.size(); ++k)
    ordered = 0 <= range.least[k] && range.least[k] <= range.usual[k] && range.usual[k] <= range.most[k];
  if (!ordered)
    throw argument_error("the shape given for {} needs 0 <= least <= usual <= most on every axis",
                         in_quotes(input));

  const auto mismatch = [&](std::string advice) {
    return argument_error("input {} was given the shape {}, but the model takes {}", in_quotes(input),
                          describe_range(range), describe(shape))
        .hint(std::move(advice));
  };
  if (range.usual.size() != shape.size()) throw mismatch(fmt::format("give {} sizes", shape.size()));
  for (size_t k = 0; k < shape.size(); ++k) {
    if (shape[k].size < 0 || (range.least[k] == shape[k].size && range.most[k] == shape[k].size)) continue;
    throw mismatch(
        fmt::format("the model fixes axis {} at {}; to change it, export the model with that axis open", k,
                    shape[k].size));
  }
}

void bound(OpenSize& size, std::string_view input, const ShapeRange& range, size_t axis) {
  const Interval shared = {std::max(size.range.least, range.least[axis]),
                           std::min(size.range.most, range.most[axis])};
  if (shared.least > shared.most) {
    throw argument_error(
        "input {} was given the shape {}, but the model shares its axis {} ({}) with input {}",
        in_quotes(input), describe_range(range), axis, size.name, in_quotes(size.given_for.value_or("")))
        .detail(fmt::format("there {} is from {} to {}", size.name, size.range.least, size.range.most))
        .hint("give both the same size, or give only one of them");
  }
  size.range = shared;
  size.usual = std::clamp(size.given_for ? size.usual : range.usual[axis], shared.least, shared.most);
  size.given_for = input;
}

/// How badly `sizes` break the assumptions, if each counts for its shortfall but for `cap` at most.
int64_t shortfall_of(const Signature& signature, const Sizes& sizes, int64_t cap) {
  int64_t total = 0;
  for (const Assumption& assumption : signature.assumptions) {
    if (assumption.stage == 0) total -= std::clamp<int64_t>(assumption.slack.evaluate(sizes), -cap, 0);
  }
  return total;
}

/// Gives each group of symbols in turn the nearest size with the least shortfall.
std::optional<Sizes> mend_assumptions(const Signature& signature, std::span<const std::vector<int>> moves,
                                      int64_t cap) {
  constexpr int64_t largest_tried = 4096;
  Sizes best = signature.usual_sizes();
  int64_t least = shortfall_of(signature, best, cap);
  for (const std::vector<int>& symbols : moves) {
    const int64_t start = best[symbols[0]];
    Sizes trial = best;
    for (int64_t step = 1; least > 0 && step < 2 * largest_tried; ++step) {
      const int64_t size = start + (step % 2 == 1 ? (step + 1) / 2 : -step / 2);
      if (size < 1) continue;
      for (const int symbol : symbols) trial[symbol] = size;
      signature.derive(trial);
      if (const int64_t shortfall = shortfall_of(signature, trial, cap); shortfall < least) {
        least = shortfall;
        best = trial;
      }
    }
  }
  return least == 0 ? std::optional(best) : std::nullopt;
}

}  // namespace

std::string describe(std::span<const Dimension> shape) {
  std::vector<std::string> axes;
  for (const Dimension& axis : shape) {
    if (axis.size >= 0)
      axes.push_back(std::to_string(axis.size));
    else
      axes.push_back(is_named(axis) ? as_identifier(axis.name) : "?");
  }
  return fmt::format("[{}]", join(axes, ","));
}

InputShapes declare_sizes(Graph& graph, std::span<const ValueInfo> inputs,
                          const std::map<std::string, ShapeRange>& ranges, const Sizes& usual) {
  check_names(inputs, ranges);
  struct Use {
    size_t input, axis, size;
  };
  InputShapes result;
  std::vector<OpenSize> sizes;
  std::vector<Use> uses;
  std::map<std::string_view, size_t> by_name;
  for (const ValueInfo& input : inputs) {
    const auto given = ranges.find(std::string(input.name));
    const ShapeRange* range = given != ranges.end() ? &given->second : nullptr;
    const std::vector<Dimension> declared = declared_shape(input, range);
    if (range != nullptr) check_range(input.name, declared, *range);
    Shape& shape = result.shapes.emplace_back();
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      shape.emplace_back(declared[axis].size);
      if (declared[axis].size >= 0) continue;
      const bool named = is_named(declared[axis]);
      const size_t number =
          named ? by_name.emplace(declared[axis].name, sizes.size()).first->second : sizes.size();
      if (number == sizes.size()) {
        sizes.push_back({.name = as_identifier(named ? std::string(declared[axis].name)
                                                     : fmt::format("{}_{}", input.name, axis)),
                         .usual = typical_size(axis, declared.size())});
      }
      if (range != nullptr) bound(sizes[number], input.name, *range, axis);
      uses.push_back({result.shapes.size() - 1, axis, number});
    }
  }

  Shape dims;
  std::set<std::string> names;
  for (OpenSize& size : sizes) {
    if (size.range.least == size.range.most) {
      dims.emplace_back(size.usual);
      continue;
    }
    while (!names.insert(size.name).second) size.name += '_';
    const size_t number = names.size() - 1;
    if (!size.given_for) result.guessed.push_back(static_cast<int>(number));
    dims.push_back(graph.add_symbol(size.name, size.range, usual.empty() ? size.usual : usual.at(number)));
  }
  for (const Use& use : uses) result.shapes[use.input][use.axis] = dims[use.size];
  return result;
}

std::optional<Sizes> workable_sizes(const Signature& signature, std::span<const int> guessed) {
  // Sizes with the same guess, such as height and width, first move together, and then each alone.
  std::map<int64_t, std::vector<int>> alike;
  for (const int symbol : guessed) alike[signature.symbols[symbol].usual].push_back(symbol);
  std::vector<std::vector<int>> moves;
  for (const auto& [guess, symbols] : alike) moves.push_back(symbols);
  for (const int symbol : guessed) moves.push_back({symbol});

  // Counting the broken assumptions moves sizes least. One that takes two moves needs credit for coming
  // nearer.
  for (const int64_t cap : {1, 1 << 30}) {
    // An early move can mend one assumption in a way that rules out another, so each gets a turn to go first.
    constexpr size_t most_attempts = 8;
    for (size_t attempt = 0; attempt < std::clamp<size_t>(moves.size(), 1, most_attempts); ++attempt) {
      if (attempt > 0) std::ranges::rotate(moves, moves.begin() + 1);
      if (std::optional<Sizes> found = mend_assumptions(signature, moves, cap)) return found;
    }
  }
  return std::nullopt;
}

}  // namespace camshaft::onnx
