#include "flags.h"

#include <array>
#include <limits>

#include "cli/text.h"
#include "log.h"

namespace camshaft::camexec {
namespace {

constexpr int64_t largest_count = std::numeric_limits<int32_t>::max();
constexpr int64_t most_streams = 256;
constexpr bool repeats = true;

template <auto kField>
void turn_on(Settings& settings, std::string_view /*value*/) {
  settings.*kField = true;
}

template <auto kField, auto kParse>
void store(Settings& settings, std::string_view value) {
  settings.*kField = kParse(value);
}

template <auto kField, int64_t kLeast, int64_t kMost = largest_count>
void store_count(Settings& settings, std::string_view value) {
  settings.*kField = parse_integer(value, kLeast, kMost);
}

template <auto kCheck>
void only_check(Settings& /*settings*/, std::string_view value) {
  kCheck(value);
}

template <auto kBound>
void store_bound(Settings& settings, std::string_view value) {
  NamedShapes& shapes = settings.profiles[settings.last_profile].*kBound;
  if (!shapes.empty()) {
    throw cli::bad_argument("it is given twice for profile {}", settings.last_profile)
        .hint("put all the inputs in one list, as in a:1x3,b:1x8");
  }
  shapes = parse_named_shapes(value);
}

void add_plugin(Settings& settings, std::string_view value) {
  const std::filesystem::path library = parse_path(value);
  if (library.filename().string().starts_with("libnvinfer_plugin.so")) {
    warn("{} is not loaded: TensorRT's common plugins are built in", value);
  } else {
    settings.plugins.push_back(library);
  }
}

void choose_device(Settings& settings, std::string_view value) {
  if (value == "cpu") {
    settings.device = value;
  } else if (const int64_t ordinal = parse_integer(value, 0, largest_count); ordinal > 0) {
    settings.device = fmt::format("cuda:{}", ordinal);
  }
}

void choose_dla(Settings& settings, std::string_view value) {
  settings.wants_dla |= parse_integer(value, -1, largest_count) >= 0;
}

void choose_layer_devices(Settings& settings, std::string_view value) {
  for (const auto& [layer, device] : parse_named_text(value))
    settings.wants_dla |= parse_choice(device, "GPU|DLA") == 1;
}

bool parse_constraints(std::string_view value) { return parse_choice(value, "none|prefer|obey") > 0; }

bool parse_verbosity(std::string_view value) {
  return parse_choice(value, "detailed|verbose|layer_names_only|default|none") < 2;
}

Loss parse_loss(std::string_view value) { return static_cast<Loss>(parse_choice(value, loss_names)); }

std::optional<double> parse_duration(std::string_view value) {
  return value == "-1" ? std::nullopt : std::optional(parse_amount(value));
}

void check_sparsity(std::string_view value) { parse_choice(value, "disable|enable|force"); }

void check_level(std::string_view value) { parse_integer(value, 0, 5); }

void check_implicit_batch(std::string_view value) {
  if (parse_integer(value, 0, largest_count) <= 1) return;
  throw cli::bad_argument("an ONNX model has no implicit batch")
      .hint(fmt::format("give the batch in the input's shape, as in --shapes=images:{}x3x224x224", value));
}

using S = Settings;

constexpr auto model_flags = std::to_array<Flag>({
    {"onnx", "FILE", "The model to build", store<&S::onnx, parse_path>},
    {"saveEngine", "FILE", "Where to save the engine", store<&S::save_engine, parse_path>},
    {"loadEngine", "FILE", "A Camshaft engine to run", store<&S::load_engine, parse_path>},
    {"plugins staticPlugins dynamicPlugins", "LIBRARY", "A Camshaft plugin; repeat it for each", add_plugin,
     repeats},
    {"device", "N|cpu", "The GPU to use (0, or the CPU if there is none)", choose_device},
    {"memory", "512MiB", "The most to allocate on the device. trtexec has no such flag",
     store<&S::memory, parse_bytes>},
    {"allowGPUFallback", "", "Lets the GPU do the work that is asked of a DLA",
     turn_on<&S::allows_gpu_fallback>},
    {"useDLACore", "N", "An error without --allowGPUFallback", choose_dla},
    {"layerDeviceTypes", "LAYER:GPU|DLA,...", "Likewise, if it names a DLA", choose_layer_devices},
    {"noBuilderCache noCompilationCache", "", "Neither reads nor keeps timings and kernels",
     turn_on<&S::no_cache>},
});

constexpr auto shape_flags = std::to_array<Flag>({
    {"minShapes", "NAME:1x3x224x224,...", "The least sizes", store_bound<&Profile::least>, repeats},
    {"optShapes", "NAME:1x3x224x224,...", "The sizes to tune for", store_bound<&Profile::usual>, repeats},
    {"maxShapes", "NAME:1x3x224x224,...", "The greatest sizes", store_bound<&Profile::most>, repeats},
    {"shapes", "NAME:1x3x224x224,...", "The sizes to run and, without those three, to build",
     store<&S::shapes, parse_named_shapes>},
    {"profile", "N", "The profile that the next shapes belong to",
     store_count<&S::last_profile, 0, most_profiles - 1>, repeats},
    {"useProfile", "N", "The profile whose --optShapes run (0)", store_count<&S::used_profile, 0>},
});

constexpr auto precision_flags = std::to_array<Flag>({
    {"fp16", "", "FP16", turn_on<&S::fp16>},
    {"bf16", "", "BF16, unless with --fp16", turn_on<&S::bf16>},
    {"int8", "", "INT8, and FP16 for the rest", turn_on<&S::int8>},
    {"fp8", "", "With --calib, FP8, and FP16 for the rest", turn_on<&S::fp8>},
    {"best", "", "As --int8", turn_on<&S::best>},
    {"noTF32", "", "True FP32, where the default is TF32", turn_on<&S::no_tf32>},
    {"stronglyTyped", "", "Keeps the model's types, and drops the flags that change them",
     turn_on<&S::strongly_typed>},
    {"calib", "PATH", "A calibration cache, a folder of pictures or arrays, or a list of them",
     store<&S::calibration, parse_path>},
    {"precisionConstraints", "none|prefer|obey", "Whether the next two count (none)",
     store<&S::constrains_precisions, parse_constraints>},
    {"layerPrecisions", "LAYER:TYPE,...", "The precisions of ONNX nodes",
     store<&S::layer_precisions, parse_named_text>},
    {"layerOutputTypes", "LAYER:TYPE,...", "A node with an fp32 output runs in FP32",
     store<&S::layer_output_types, parse_named_text>},
    {"inputIOFormats", "TYPE:chw,...", "One for all the inputs, or one for each",
     store<&S::input_formats, parse_io_formats>},
    {"outputIOFormats", "TYPE:chw,...", "The same for the outputs",
     store<&S::output_formats, parse_io_formats>},
});

constexpr auto running_flags = std::to_array<Flag>({
    {"skipInference buildOnly", "", "Stops once there is an engine", turn_on<&S::skip_inference>},
    {"loadInputs", "NAME:FILE,...", "Raw bytes, arrays or pictures; other inputs are random",
     store<&S::input_files, parse_named_text>},
    {"warmUp", "MS", "The least time to run before timing (200)", store<&S::warm_up_ms, parse_amount>},
    {"duration", "SECONDS", "The least time to measure (3); -1 runs until Ctrl-C",
     store<&S::seconds, parse_duration>},
    {"iterations", "N", "The fewest runs to measure on each stream (10)", store_count<&S::iterations, 0>},
    {"sleepTime", "MS", "A pause before the first run", store<&S::sleep_ms, parse_amount>},
    {"idleTime", "MS", "A pause after each run", store<&S::idle_ms, parse_amount>},
    {"infStreams streams", "N", "Contexts that run side by side (1)",
     store_count<&S::streams, 1, most_streams>},
    {"threads", "", "Drives each stream from a thread of its own", turn_on<&S::threads>},
    {"exposeDMA", "", "Keeps copies from overlapping the kernels of another run", turn_on<&S::expose_dma>},
    {"noDataTransfers", "", "Leaves the inputs and outputs on the GPU", turn_on<&S::no_transfers>},
    {"includeDataTransfers", "", "Copies them in every run, which is the default"},
    {"useCudaGraph", "", "Replays a CUDA graph, as every run does"},
    {"separateProfileRun", "", "Profiles apart from the timed runs, as is always done"},
});

constexpr auto accuracy_flags = std::to_array<Flag>({
    {"loadRefOutputs", "NAME:FILE,...", "What the outputs should be",
     store<&S::reference_files, parse_named_text>},
    {"accuracyAlgorithm", loss_names, "How their loss is measured (l0)", store<&S::loss, parse_loss>},
    {"accuracyThreshold", "X", "The largest loss that passes (0)", store<&S::most_loss, parse_amount>},
    {"atol", "X", "The absolute tolerance of l0 (1e-5)", store<&S::absolute_tolerance, parse_amount>},
    {"rtol", "X", "The relative tolerance of l0 (1e-5)", store<&S::relative_tolerance, parse_amount>},
});

constexpr auto report_flags = std::to_array<Flag>({
    {"verbose", "", "Logs every decision", turn_on<&S::verbose>},
    {"avgRuns", "N", "The runs in each average (10)", store_count<&S::averaged_runs, 1>},
    {"percentile", "P,...", "The summary's percentiles (90,95,99)",
     store<&S::percentiles, parse_percentiles>},
    {"dumpOutput", "", "Prints the outputs", turn_on<&S::dump_output>},
    {"dumpRawBindingsToFile", "", "Writes each input and output as raw bytes", turn_on<&S::dump_bindings>},
    {"dumpProfile", "", "Prints each layer's time", turn_on<&S::dump_profile>},
    {"dumpLayerInfo", "", "Prints the layers", turn_on<&S::dump_layers>},
    {"profilingVerbosity nvtxMode", "layer_names_only|detailed|none", "How much is said of each layer",
     store<&S::detailed_layers, parse_verbosity>},
    {"exportTimes", "FILE", "Each run's times, as JSON", store<&S::times_file, parse_path>},
    {"exportOutput", "FILE", "The outputs, as JSON", store<&S::output_file, parse_path>},
    {"exportProfile", "FILE", "Each layer's time, as JSON", store<&S::profile_file, parse_path>},
    {"exportLayerInfo", "FILE", "The layers, as JSON", store<&S::layers_file, parse_path>},
});

constexpr std::string_view scratch_is_planned =
    "scratch is planned with the other tensors, and --memory=512MiB bounds them all";
constexpr std::string_view batch_is_explicit = "the batch is an axis of the inputs";
constexpr std::string_view tuner_decides = "Camshaft tunes its own kernels, in the same way for every build";

constexpr auto ignored_flags = std::to_array<Flag>({
    {"workspace", "", scratch_is_planned},
    {"memPoolSize", "POOL:SIZE,...", scratch_is_planned, only_check<check_pool_sizes>},
    {"explicitBatch", "", batch_is_explicit},
    {"explicitPrecision", "", "a model's own quantisation needs no flag"},
    {"batch maxBatch", "1", batch_is_explicit, only_check<check_implicit_batch>},
    {"builderOptimizationLevel", "0..5", tuner_decides, only_check<check_level>},
    {"tacticSources preview", "+A,-B", tuner_decides, only_check<check_signed_list>},
    {"minTiming avgTiming heuristic maxTactics maxAuxStreams tilingOptimizationLevel l2LimitForTiling "
     "setBuildRoute tuneBuildRoutes tuneBuildRouteFile tuningSearch tuningTimeOut tuningCacheFile",
     "", tuner_decides},
    {"timingCacheFile errorOnTimingCacheMiss", "",
     "timings and kernels are kept in $CAMSHAFT_CACHE, or else ~/.cache/camshaft"},
    {"sparsity", "disable|enable|force", "weights are used as they are, and densely",
     only_check<check_sparsity>},
    {"int4", "", "a model's own INT4 weights need no flag"},
    {"minShapesCalib optShapesCalib maxShapesCalib calibProfile", "",
     "calibration runs at the --optShapes of the first profile"},
    {"versionCompatible vc hardwareCompatibilityLevel excludeLeanRuntime useRuntime leanDLLPath tempdir "
     "tempfileControls",
     "", "an engine file loads on any device and in any later release, and holds no runtime"},
    {"setPluginsToSerialize ignoreParsedPluginLibs", "",
     "an engine file holds no plugin, so give --plugins whenever it is loaded", nullptr, repeats},
    {"pluginInstanceNorm pi", "", "InstanceNormalization is built in"},
    {"directIO", "", "kernels read and write the inputs and outputs in place wherever they can"},
    {"allowWeightStreaming weightStreamingBudget", "", "the weights stay on the device"},
    {"allocationStrategy useManagedMemory persistentCacheRatio", "",
     "each context has one arena of ordinary device memory"},
    {"noCudaGraph", "", "every run on a GPU replays a CUDA graph"},
    {"useSpinWait noSpinWait", "", "the CUDA driver chooses how to wait"},
    {"timeDeserialize asyncFileReader", "", "an engine file is mapped, and its loading is always timed"},
    {"monitorMemory dumpOptimizationProfile", "", "`camshaft inspect` shows an engine's memory and shapes"},
});

constexpr auto refused_flags = std::to_array<Flag>({
    {"refit weightless stripWeights stripAllWeights refitFromOnnx timeRefit dumpRefit", "",
     "engines cannot be refitted; build again from the model with the new weights"},
    {"uff uffInput uffNHWC deploy model output", "", "Camshaft reads only ONNX; convert the model to it"},
    {"buildDLAStandalone", "", "Camshaft does not use DLAs"},
    {"safe restricted consistency", "", "Camshaft has no safety-certified runtime"},
    {"runtimePlatform", "", "Camshaft runs only on Linux"},
    {"markDebug markUnfusedTensorsAsDebugTensors saveDebugTensors saveAllDebugTensors", "",
     "inner tensors are not kept; `camshaft check` finds the step that goes wrong"},
    {"getPlanVersionOnly", "", "an engine file loads in any later release; `camshaft inspect` describes it"},
    {"refPair", "", "one set of inputs runs; repeat the command, or give `camshaft check` several --data"},
    {"helpBuildRoute dryRun continue saveAllEngines", "", "there are no build routes to list or to sweep"},
});

constexpr auto groups = std::to_array<FlagGroup>({
    {"Model and device", Treatment::honoured, model_flags},
    {"Shapes", Treatment::honoured, shape_flags},
    {"Precision", Treatment::honoured_in_builds, precision_flags},
    {"Running", Treatment::honoured, running_flags},
    {"Accuracy", Treatment::honoured, accuracy_flags},
    {"Reports", Treatment::honoured, report_flags},
    {"Accepted with a notice", Treatment::ignored, ignored_flags},
    {"Refused", Treatment::refused, refused_flags},
});

}  // namespace

std::span<const FlagGroup> flag_groups() { return groups; }

}  // namespace camshaft::camexec
