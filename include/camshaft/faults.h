// Finding out why an engine gives a wrong answer.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "camshaft/comparison.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// Inputs, and what an engine should make of them.
struct Case {
  Data inputs;
  Data expected;
  std::optional<double> tolerance;  ///< Unless set, `default_tolerance`.
};

/// Where things first go wrong.
struct Suspect {
  enum class Kind : uint8_t {
    overflow,    ///< The right values are beyond the range of the type that it stores.
    not_finite,  ///< It gives NaN or infinity where the reference does not.
    departure,   ///< Its error is above the tolerance.
    inherent,    ///< The outputs are as expected, and this is where their NaN or infinity begins.
    cut,         ///< No step could be watched. The model passes if it is cut before this node.
  };

  Kind kind = Kind::departure;
  /// In `Engine::steps()`. Unset if it took another build of the model to find it.
  std::optional<size_t> number;
  StepInfo step;        ///< Of a cut, only `nodes` is set.
  std::string tensor;   ///< The model's name for its result, if there is one.
  std::string finding;  ///< What is wrong with that result, in words.
};

struct Cure {
  /// What was changed to build an engine that passed: the precision, the kernels, or the layer precisions,
  /// among which the engine's own come first.
  Options options;
  double error = 0;  ///< The largest among that engine's outputs.
};

struct Diagnosis {
  std::optional<Suspect> suspect;
  std::optional<Cure> cure;
  std::vector<std::string> notes;  ///< What could not be done, and what else the reader should know.
  /// For each of `Engine::steps()`, its result's error, if the reference has such a tensor. Empty unless the
  /// engine fails and its own plan was watched.
  std::vector<std::optional<double>> step_errors;
};

/// Runs the engine's plan a step at a time, fused as it was built, beside the reference. Then it builds the
/// model with other options until one set cures it. Nothing is found if the outputs are as expected, and
/// finite. Of `options`, it uses the threads, the cache, the plugins and the progress callback.
Diagnosis diagnose(const Engine& engine, const Case& test, const Options& options = {});

struct Reduced {
  size_t nodes_before = 0;
  std::vector<std::string> nodes;  ///< Those that are left.
  size_t builds = 0;
  bool was_stopped = false;  ///< By the progress callback, so a smaller model may fail too.
  std::string fault;         ///< How it fails.
  /// What it takes to build the reduced model as the engine was built, but for ranges of sizes.
  Options options;
};

/// The folder of `input_K.pb` and `output_K.pb` that `reduce` writes beside the model.
std::filesystem::path reduced_data_folder(const std::filesystem::path& path);

/// Takes nodes out of the engine's model for as long as the rest, given the reference's values, fails against
/// the reference. Writes that rest to `path`. Nothing is written or returned if the whole model does not
/// fail.
std::optional<Reduced> reduce(const Engine& engine, const Case& test, const std::filesystem::path& path,
                              const Options& options = {});

}  // namespace camshaft
#pragma GCC visibility pop
