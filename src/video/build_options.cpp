#include "video/build_options.h"

#include "base/environment.h"
#include "base/file.h"
#include "base/reporter.h"
#include "calibration/cache.h"
#include "calibration/census.h"
#include "engine/model_digest.h"
#include "engine/node_names.h"
#include "engine/recipe.h"
#include "plugin/plugins.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

/// Calibration takes one mean for each channel, so a mean picture counts by its average.
std::vector<double> channel_means(const Config& config, const NetworkInput& input) {
  if (input.means.empty()) return {config.offsets.begin(), config.offsets.end()};
  const double pixels = static_cast<double>(input.canvas.width) * input.canvas.height;
  std::vector<double> means(input.canvas.channels);
  for (size_t k = 0; k < input.means.size(); ++k) means[k % means.size()] += input.means[k] / pixels;
  return means;
}

Preprocessing preprocessing_of(const Config& config, const NetworkInput& input) {
  Preprocessing how = {
      .resize = config.maintain_aspect_ratio ? Resize::letterbox : Resize::stretch,
      .pad = 0,
      .order = config.color_format == ColorFormat::bgr ? ChannelOrder::bgr : ChannelOrder::rgb,
      .scale = config.scale_factor};
  for (const double mean : channel_means(config, input)) how.mean.push_back(mean * config.scale_factor);
  return how;
}

/// Why `int8-calib-file` gives this model no scales, or "".
std::string objection_to_calibration(const Config& config, const onnx::Source& model) {
  const std::filesystem::path& path = config.calibration_file;
  if (path.empty()) return "the config names no int8-calib-file";
  std::error_code unknown;
  if (!std::filesystem::exists(path, unknown)) return path.string() + " does not exist";
  if (std::filesystem::is_directory(path, unknown)) return "";
  try {
    const Blob content = map_file(path);
    if (content.size() == 0) return path.string() + " is empty";
    if (!calibration::Cache::recognises(content.text())) return "";  // It may list samples.
    const auto cache = calibration::Cache::parse(content.text());
    if (!cache.provenance || cache.provenance->model == engine::model_digest(model)) return "";
    return path.string() + " was made for another model, or for this one before it changed";
  } catch (Error& error) {
    error.within(place_of(config, "int8-calib-file"));
    throw;
  }
}

/// As DeepStream-Yolo's calibrator names them; "" if they are not named.
std::string calibration_pictures() {
  std::string pictures = environment("INT8_CALIB_IMG_PATH");
  if (std::error_code unknown; pictures.empty() || std::filesystem::exists(pictures, unknown))
    return pictures;
  throw file_error("{} does not exist", pictures)
      .within("INT8_CALIB_IMG_PATH")
      .hint("name a folder or a list of pictures, or unset it to run in FP16");
}

}  // namespace

BuildOptions build_options(const Config& config, const NetworkInput& input, const onnx::Source& model,
                           Options options) {
  options.shapes = {{input.name, {input.run_shape(1), input.shape(input.batch), input.shape(input.batch)}}};
  options.precision = config.precision;
  options.layer_precisions = config.layer_precisions;
  options.calibration = {};
  if (!engine::Recipe().with(options).needs_scales()) return {options};

  const std::string objection = objection_to_calibration(config, model);
  if (objection.empty()) {
    options.calibration = {.source = config.calibration_file, .pictures = preprocessing_of(config, input)};
    return {options};
  }
  if (calibration::has_own_scales(model)) return {options};
  if (const std::string pictures = calibration_pictures(); !pictures.empty()) {
    options.calibration = {
        .source = pictures, .cache = config.calibration_file, .pictures = preprocessing_of(config, input)};
    return {options};
  }
  return {options,
          fmt::format("{}: INT8 needs calibration, but {}, so FP16 is used; to calibrate, set "
                      "INT8_CALIB_IMG_PATH to a folder or a list of pictures",
                      place_of(config, config.calibration_file.empty() ? "network-mode" : "int8-calib-file"),
                      objection)};
}

Options with_fp16_for_int8(Options options) {
  if (options.precision == Precision::int8) options.precision = Precision::fp16;
  for (LayerPrecision& layer : options.layer_precisions) {
    if (layer.precision == Precision::int8) layer.precision = Precision::fp16;
  }
  return options;
}

void check_layer_names(const Config& config, const onnx::Source& model, const Options& options) {
  if (options.layer_precisions.empty()) return;
  const Reporter silence = Reporter::silent();  // The build gives the same warnings.
  onnx::Imported imported = onnx::import_model(model, options.shapes, silence,
                                               std::make_shared<plugin::Plugins>(options.plugins, model));
  try {
    engine::NodeNames::of(imported).check(options.layer_precisions, silence);
  } catch (Error& error) {
    error.within(place_of(config, "layer-device-precision"));
    throw;
  }
}

}  // namespace camshaft::video
