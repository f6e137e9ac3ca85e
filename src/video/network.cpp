#include "video/network.h"

#include <algorithm>

#include "base/text.h"
#include "engine/state.h"
#include "video/engine_store.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

/// Whether there is a model to build from. Otherwise there is an engine to use as it is.
bool has_model(const Config& config) {
  std::error_code unknown;
  if (std::filesystem::exists(config.onnx_file, unknown)) return true;
  if (std::filesystem::exists(config.engine_file, unknown)) return false;
  if (config.onnx_file.empty()) {
    throw argument_error("it names no onnx-file{}",
                         config.engine_file.empty() ? "" : ", and its model-engine-file does not exist")
        .within(config.path.string())
        .hint(
            "export the model to ONNX and name that; Caffe, UFF, TAO's .etlt and Darknet files are not read");
  }
  throw file_error("{} does not exist", config.onnx_file.string())
      .within(place_of(config, "onnx-file"))
      .hint("a relative path starts at the config's folder");
}

Engine deployed_engine(const Config& config, const Options& options) {
  try {
    return load(config.engine_file, options);
  } catch (Error& error) {
    if (error.kind() != Error::Kind::file) throw;
    error.within(place_of(config, "model-engine-file"))
        .hint(config.onnx_file.empty()
                  ? "export the model to ONNX and name that with onnx-file"
                  : fmt::format("put the model at {}, where onnx-file says", config.onnx_file.string()));
    throw;
  }
}

/// The engine is all that there is of the model, so it is never replaced, and the config yields to it.
Network deployed_network(const Config& config, const Options& options) {
  const Reporter reporter(options);
  const Engine engine = deployed_engine(config, options);
  if (!config.onnx_file.empty()) {
    reporter.warn("{}: {} does not exist, so the engine is used unchecked", place_of(config, "onnx-file"),
                  config.onnx_file.string());
  }
  reporter.info("reusing the engine {}", config.engine_file.string());
  NetworkInput input = NetworkInput::of(config, engine.inputs());
  const auto& shapes = engine.state().origin.recipe.shapes;
  if (const auto range = shapes.find(input.name); range != shapes.end())
    input.batch = static_cast<int>(std::min<int64_t>(input.batch, range->second.most[0]));
  return {engine, input};
}

std::vector<Port> model_inputs(const Config& config) {
  try {
    return read_inputs(config.onnx_file);
  } catch (Error& error) {
    error.within(place_of(config, "onnx-file"));
    if (error.kind() == Error::Kind::file) error.hint("name the model's ONNX file");
    throw;
  }
}

Network built_network(const Config& config, const Options& options) {
  const NetworkInput input = NetworkInput::of(config, model_inputs(config));
  return {current_engine(config, input, options), input};
}

void announce_network(const Network& network, const Config& config, const Reporter& reporter) {
  const Engine& engine = network.engine;
  reporter.info("the engine runs in {} on {}, at batch size {}", name_of(engine.precision()), engine.device(),
                network.input.batch);
  for (const Port& port : engine.inputs())
    reporter.info("  input  {} {}", in_quotes(port.name), describe(port));
  for (const Port& port : engine.outputs())
    reporter.info("  output {} {}", in_quotes(port.name), describe(port));
  if (network.input.batch != config.batch_size) {
    reporter.warn("{}: the model takes batches of {}, not {}; export it with an open batch axis to choose",
                  place_of(config, "batch-size"), network.input.batch, config.batch_size);
  }
}

}  // namespace

Network open_network(const Config& config, Options options) {
  // The GPU is named only if it is not the first, so that "auto" can still turn to the CPU.
  const bool names_gpu = config.gpu_id != 0 && (options.device == "auto" || options.device == "cuda");
  if (names_gpu) options.device = fmt::format("cuda:{}", config.gpu_id);
  try {
    Network network = has_model(config) ? built_network(config, options) : deployed_network(config, options);
    announce_network(network, config, Reporter(options));
    return network;
  } catch (Error& error) {
    if (names_gpu && error.kind() == Error::Kind::device)
      error.within(place_of(config, "gpu-id")).hint("name a GPU that can be used, or choose the device cpu");
    throw;
  }
}

}  // namespace camshaft::video
