#include "video/build_options.h"

#include "base/environment.h"
#include "base/file.h"
#include "base/reporter.h"
#include "calibration/cache.h"
#include "calibration/census.h"
#include "engine/model_digest.h"
#include "engine/recipe.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

Preprocessing preprocessing_of(const Config& config) {
  Preprocessing how = {
      .resize = config.maintain_aspect_ratio ? Resize::letterbox : Resize::stretch,
      .pad = 0,
      .order = config.color_format == ColorFormat::bgr ? ChannelOrder::bgr : ChannelOrder::rgb,
      .scale = config.scale_factor};
  for (const float offset : config.offsets) how.mean.push_back(offset * config.scale_factor);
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

void choose_calibration(const Config& config, const onnx::Source& model, Options& options) {
  const std::string objection = objection_to_calibration(config, model);
  const std::string pictures = environment("INT8_CALIB_IMG_PATH");  // As DeepStream-Yolo's calibrator does.
  if (objection.empty()) {
    options.calibration = {.source = config.calibration_file, .pictures = preprocessing_of(config)};
  } else if (calibration::has_own_scales(model)) {
    return;
  } else if (!pictures.empty()) {
    options.calibration = {
        .source = pictures, .cache = config.calibration_file, .pictures = preprocessing_of(config)};
  } else {
    Reporter(options).warn(
        "{}: INT8 needs calibration, but {}, so FP16 is used; to calibrate, set INT8_CALIB_IMG_PATH to a "
        "folder "
        "or a list of pictures",
        place_of(config, config.calibration_file.empty() ? "network-mode" : "int8-calib-file"), objection);
    if (options.precision == Precision::int8) options.precision = Precision::fp16;
    for (LayerPrecision& layer : options.layer_precisions) {
      if (layer.precision == Precision::int8) layer.precision = Precision::fp16;
    }
  }
}

}  // namespace

Options build_options(const Config& config, const NetworkInput& input, const onnx::Source& model,
                      Options options) {
  options.shapes = {{input.name, {input.run_shape(1), input.shape(input.batch), input.shape(input.batch)}}};
  options.precision = config.precision;
  options.layer_precisions = config.layer_precisions;
  options.calibration = {};
  if (engine::Recipe().with(options).needs_scales()) choose_calibration(config, model, options);
  return options;
}

}  // namespace camshaft::video
