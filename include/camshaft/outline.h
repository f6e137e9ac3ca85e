// What a model is made of, and what an engine was asked to take.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "camshaft/engine.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// A node of a model's main graph.
struct NodeOutline {
  std::string name;  ///< As steps and layer precisions call it: invented, if the model gives none.
  std::string op_type;
  std::vector<std::string> inputs;  ///< An empty name is an optional one left out.
  std::vector<std::string> outputs;
  bool computes = false;  ///< Whether it has work to do in a run, so that a layer precision may name it.
};

struct Outline {
  std::vector<Port> inputs;
  std::vector<Port> outputs;  ///< Without ranks, if the model cannot be read until it is given shapes.
  std::vector<NodeOutline> nodes;
};

/// Reads a model as `build` does, and refuses the same, but compiles nothing. Of the options, `shapes`,
/// `plugins` and the callbacks count.
Outline read_outline(const std::filesystem::path& path, const Options& options = {});
/// The same for what `build_from_memory` takes.
Outline read_outline(std::span<const std::byte> model, const Options& options = {},
                     const std::filesystem::path& folder = {});

/// The `Options::shapes` that the engine was built with.
const std::map<std::string, ShapeRange>& shape_ranges(const Engine& engine);

}  // namespace camshaft
#pragma GCC visibility pop
