// The command line, parsed.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "camshaft/options.h"
#include "camshaft/sanitize.h"
#include "console.h"

namespace camshaft::cli {

enum class ExitStatus : uint8_t { success = 0, failure = 1, wrong_usage = 2 };

enum class Command : uint8_t { build, run, bench, check, inspect, sanitize, detect };

/// One `--shape`. The name is as typed, and may be missing.
struct ShapeArgument {
  std::optional<std::string> name;
  ShapeRange range;
};

struct Arguments {
  Command command = Command::build;
  std::filesystem::path model;
  std::filesystem::path output;
  bool ultralytics = false;

  Options options;  ///< Without shapes, whose names only the model can resolve.
  std::vector<ShapeArgument> shapes;
  Verbosity verbosity = Verbosity::normal;

  std::vector<std::string> inputs;  ///< Each is `[NAME=]FILE`.
  std::filesystem::path labels;

  std::vector<std::filesystem::path> data;
  std::optional<double> tolerance;
  bool diagnoses = true;
  std::filesystem::path reduced;

  Surgery surgery;

  std::vector<std::filesystem::path> configs;
  std::vector<std::filesystem::path> sources;

  double seconds = 1;
  bool json = false;
  bool profile = false;
  std::filesystem::path trace;
  std::filesystem::path html;
  bool device_data = false;

  /// One set of picture options serves inputs and calibration alike.
  [[nodiscard]] const Preprocessing& pictures() const { return options.calibration.pictures; }
};

/// What to do or, once help or a complaint has been printed, the status to leave with.
std::variant<Arguments, ExitStatus> parse_arguments(int count, const char* const* words);

}  // namespace camshaft::cli
