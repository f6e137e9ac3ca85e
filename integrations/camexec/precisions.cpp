#include "precisions.h"

#include <algorithm>
#include <set>

#include "cli/text.h"
#include "log.h"

namespace camshaft::camexec {
namespace {

Precision full_precision(const Settings& settings) {
  return settings.no_tf32 ? Precision::fp32 : Precision::tf32;
}

Precision fastest_permitted(const Settings& settings) {
  if (settings.int8 || settings.best) return Precision::int8;
  if (settings.fp8 && !settings.calibration.empty()) return Precision::fp8;
  // Invented scales would spoil an engine that trtexec builds correctly.
  if (settings.fp8)
    warn("--fp8 has no effect: a model's own FP8 layers need no flag, and others need --calib");
  if (settings.fp16) return Precision::fp16;
  return settings.bf16 ? Precision::bf16 : full_precision(settings);
}

std::optional<Precision> as_precision(DType dtype) {
  switch (dtype) {
    case DType::f32: return Precision::fp32;
    case DType::f16: return Precision::fp16;
    case DType::bf16: return Precision::bf16;
    case DType::i8: return Precision::int8;
    case DType::f8e4m3fn: return Precision::fp8;
    default: return std::nullopt;
  }
}

void add_layer_precisions(std::vector<LayerPrecision>& layers, const NamedText& types) {
  for (const auto& [layer, type] : types) {
    if (const std::optional<Precision> precision = as_precision(parse_type(type))) {
      layers.push_back({layer, *precision});
    } else {
      warn("--layerPrecisions has no effect on {}: integers and booleans keep their types", layer);
    }
  }
}

/// A step stores its result in its own precision, so only FP32 takes a change to honour.
void add_output_types(std::vector<LayerPrecision>& layers, const NamedText& types) {
  bool is_all_fp32 = true;
  for (const auto& [layer, list] : types) {
    const std::vector<std::string_view> names = cli::split(list, '+');
    const bool has_fp32 = std::ranges::count(names, DType::f32, parse_type) > 0;
    if (has_fp32) layers.push_back({layer, Precision::fp32});
    is_all_fp32 &= has_fp32;
  }
  if (!is_all_fp32) warn("--layerOutputTypes has no effect but for fp32: a layer's output has its precision");
}

std::vector<LayerPrecision> exceptions_for_layers(const Settings& settings) {
  std::vector<LayerPrecision> layers;
  if (settings.layer_precisions.empty() && settings.layer_output_types.empty()) return layers;
  if (!settings.constrains_precisions) {
    warn("The types of layers have no effect without --precisionConstraints=obey or prefer");
    return layers;
  }
  cli::at_place("--layerPrecisions", [&] { add_layer_precisions(layers, settings.layer_precisions); });
  cli::at_place("--layerOutputTypes", [&] { add_output_types(layers, settings.layer_output_types); });
  // The last match counts: an exact name outranks a pattern, and a long pattern a short one.
  std::ranges::stable_sort(layers, {}, [](const LayerPrecision& layer) {
    return layer.pattern.find('*') != std::string::npos ? layer.pattern.size() : std::string::npos;
  });
  return layers;
}

bool changes_types(const Settings& settings) {
  return settings.fp16 || settings.bf16 || settings.int8 || settings.fp8 || settings.best ||
         !settings.calibration.empty() || !settings.layer_precisions.empty() ||
         !settings.layer_output_types.empty();
}

}  // namespace

void set_precisions(Options& options, const Settings& settings) {
  if (settings.strongly_typed) {
    if (changes_types(settings))
      warn("Precision flags have no effect: --stronglyTyped keeps the model's types");
    options.precision = full_precision(settings);
    return;
  }
  options.precision = fastest_permitted(settings);
  options.layer_precisions = exceptions_for_layers(settings);
  options.calibration.source = settings.calibration;
  options.calibration.may_invent_scales = options.precision == Precision::int8;
}

void drop_idle_layers(std::vector<LayerPrecision>& layers, std::span<const NodeOutline> nodes) {
  std::set<std::string_view> idle;
  for (const NodeOutline& node : nodes) {
    if (!node.computes) idle.insert(node.name);
  }
  std::erase_if(layers, [&](const LayerPrecision& layer) { return idle.contains(layer.pattern); });
}

}  // namespace camshaft::camexec
