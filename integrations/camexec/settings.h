// What a command line asks for. Each default is that of trtexec 10.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "grammar.h"

namespace camshaft::camexec {

constexpr int64_t most_profiles = 1024;

/// One optimisation profile.
struct Profile {
  NamedShapes least;
  NamedShapes usual;
  NamedShapes most;
};

/// How far an output is from its reference.
enum class Loss : uint8_t { l0, l1, l2, l_infinity, cosine };
constexpr std::string_view loss_names = "l0|l1|l2|lInf|cos";

struct Settings {
  std::filesystem::path onnx;
  std::filesystem::path load_engine;
  std::filesystem::path save_engine;
  std::vector<std::filesystem::path> plugins;
  std::string device = "auto";
  std::optional<size_t> memory;
  bool wants_dla = false;
  bool allows_gpu_fallback = false;

  std::map<int64_t, Profile> profiles;
  int64_t last_profile = 0;  ///< The one that further shape flags belong to.
  int64_t used_profile = 0;
  NamedShapes shapes;
  std::vector<IoFormat> input_formats;
  std::vector<IoFormat> output_formats;

  bool fp16 = false;
  bool bf16 = false;
  bool int8 = false;
  bool fp8 = false;
  bool best = false;
  bool no_tf32 = false;
  bool strongly_typed = false;
  std::filesystem::path calibration;
  bool constrains_precisions = false;
  NamedText layer_precisions;
  NamedText layer_output_types;
  bool no_cache = false;

  bool skip_inference = false;
  NamedText input_files;
  double warm_up_ms = 200;
  std::optional<double> seconds = 3;  ///< Unset to run until Ctrl-C.
  int64_t iterations = 10;
  double sleep_ms = 0;
  double idle_ms = 0;
  int64_t streams = 1;
  bool threads = false;
  bool expose_dma = false;
  bool no_transfers = false;

  NamedText reference_files;
  Loss loss = Loss::l0;
  double most_loss = 0;
  double absolute_tolerance = 1e-5;
  double relative_tolerance = 1e-5;

  bool verbose = false;
  int64_t averaged_runs = 10;
  std::vector<double> percentiles = {90, 95, 99};
  bool dump_output = false;
  bool dump_bindings = false;
  bool dump_profile = false;
  bool dump_layers = false;
  bool detailed_layers = false;
  std::filesystem::path times_file;
  std::filesystem::path output_file;
  std::filesystem::path profile_file;
  std::filesystem::path layers_file;
};

}  // namespace camshaft::camexec
