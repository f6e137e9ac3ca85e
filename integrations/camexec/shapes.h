// From shape flags and profiles to the sizes that an engine is built for, and those that it runs.
#pragma once

#include <optional>
#include <span>

#include "camshaft/engine.h"
#include "settings.h"

namespace camshaft::camexec {

/// Whether `numbers`, given as the shape of `input`, are its values: it holds just so many integers.
bool is_shape_tensor(const Port& input, const Shape& numbers);

/// Throws if a shape flag names none of `inputs`.
void check_shape_names(const Settings& settings, std::span<const Port> inputs);

/// Gives each input one range that covers all the profiles, and notes in the metadata what that leaves out.
void set_shapes(Options& options, const Settings& settings, std::span<const Port> inputs);

/// Throws unless the engine was built with the profile that is to run.
void check_used_profile(const Engine& engine, const Settings& settings);

/// What `input` is to run at, unless that is the engine's usual shape.
std::optional<Shape> shape_to_run(const Port& input, const Engine& engine, const Settings& settings);

}  // namespace camshaft::camexec
