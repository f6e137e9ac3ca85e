#include "engines.h"

#include "camshaft/serialization.h"
#include "cli/console.h"
#include "cli/text.h"
#include "io_formats.h"
#include "log.h"
#include "precisions.h"
#include "shapes.h"

namespace camshaft::camexec {
namespace {

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

/// For a second look at a model whose warnings the build gives.
void ignore_log(Severity /*severity*/, std::string_view /*line*/) {}

/// What building and loading share.
Options common_options(const Settings& settings) {
  Options options = {.device = settings.device, .plugins = settings.plugins, .memory = settings.memory};
  if (settings.no_cache) options.cache_directory = "";
  options.on_log = [verbose = settings.verbose](Severity severity, std::string_view line) {
    if (severity == Severity::debug && !verbose) return;
    const Level quiet_level = severity == Severity::debug ? Level::verbose : Level::info;
    write_log(severity == Severity::warning ? Level::warning : quiet_level,
              "[Camshaft] " + with_own_flags(std::string(line)));
  };
  options.on_progress = [log = options.on_log, stage = std::string()](const Progress& progress) mutable {
    if (progress.stage != stage) log(Severity::debug, stage = progress.stage);
    return !cli::was_interrupted();
  };
  return options;
}

void stop_if_interrupted() {
  if (cli::was_interrupted()) throw Error(Error::Kind::cancelled, "stopped: no engine was saved");
}

void announce(const Engine& engine) {
  info("=== Device Information ===");
  info("Selected Device: {}", engine.device_name());
  info("The engine is for {}", cli::describe_target(engine));
  if (engine.device() == "cpu")
    warn("Running on the CPU, not a GPU: every time below is the CPU's, whatever its heading");
}

/// It takes an import of the model, so it is read only for the flags that need it.
Outline outline_if_needed(const Settings& settings, Options options) {
  if (settings.output_formats.empty() && options.layer_precisions.empty()) return {};
  options.on_log = ignore_log;
  return read_outline(settings.onnx, options);
}

Engine build_engine(const Settings& settings) {
  const std::vector<Port> inputs = read_inputs(settings.onnx);
  Options options = common_options(settings);
  set_shapes(options, settings, inputs);
  set_precisions(options, settings);
  const Outline outline = outline_if_needed(settings, options);
  drop_idle_layers(options.layer_precisions, outline.nodes);
  PortTypes types = changed_types(settings.input_formats, inputs, "input");
  types.merge(changed_types(settings.output_formats, outline.outputs, "output"));
  Engine engine = build_with_port_types(settings.onnx, types, options);
  check_used_profile(engine, settings);
  return engine;
}

template <class Load>
Engine timed_load(const Load& load_engine) {
  const cli::Stopwatch stopwatch;
  Engine engine = load_engine();
  info("Engine deserialized in {:g} sec.", stopwatch.seconds());
  return engine;
}

/// As in trtexec, what runs is the engine as it was serialised.
Engine build_and_reload(const Settings& settings) {
  const cli::Stopwatch stopwatch;
  std::optional<Engine> built = build_engine(settings);
  const double seconds = stopwatch.seconds();
  stop_if_interrupted();
  announce(*built);
  const std::vector<std::byte> bytes = serialize(*built);
  info("Created engine with size: {:g} MiB", mebibytes(bytes.size()));
  info("Engine built in {:g} sec.", seconds);
  if (!settings.save_engine.empty()) {
    built->save(settings.save_engine);
    info("Saved the engine to {}", settings.save_engine.string());
  }
  if (settings.skip_inference) return *built;

  Options options = common_options(settings);
  options.device = built->device();
  options.on_log = ignore_log;
  built.reset();
  return timed_load([&] { return load_from_memory(bytes, options); });
}

Engine load_saved(const Settings& settings) {
  Engine engine = timed_load([&] { return load(settings.load_engine, common_options(settings)); });
  info("Loaded engine size: {:g} MiB", mebibytes(std::filesystem::file_size(settings.load_engine)));
  announce(engine);
  check_shape_names(settings, engine.inputs());
  check_used_profile(engine, settings);
  return engine;
}

}  // namespace

Engine obtain_engine(const Settings& settings) {
  const cli::InterruptGuard guard;
  return settings.load_engine.empty() ? build_and_reload(settings) : load_saved(settings);
}

}  // namespace camshaft::camexec
