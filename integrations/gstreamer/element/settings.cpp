#include "element/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace camshaft::gstreamer {
namespace {

using video::Config;

enum Property : guint { config_file_path = 1, device, draw, results_file, silent, first_key };

constexpr auto until_started =
    static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);
constexpr auto at_any_time =
    static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING);

GParamSpec* text_spec(const char* name, const char* help, const char* usual = nullptr) {
  return g_param_spec_string(name, name, help, usual, until_started);
}

GParamSpec* count_spec(const char* name, const char* help, guint least, guint usual) {
  return g_param_spec_uint(name, name, help, least, G_MAXINT, usual, until_started);
}

GParamSpec* flag_spec(const char* name, const char* help, GParamFlags flags = until_started) {
  return g_param_spec_boolean(name, name, help, FALSE, flags);
}

GParamSpec* process_mode_spec() {
  static constexpr std::array<GEnumValue, 3> modes = {
      {{1, "Whole frames", "primary"}, {2, "The objects of earlier elements", "secondary"}, {}}};
  return g_param_spec_enum("process-mode", "process-mode", "What the network is given",
                           g_enum_register_static("GstCamshaftProcessMode", modes.data()), 1, until_started);
}

/// A property of nvinfer's that takes the place of a key in the config file.
struct KeyProperty {
  const char* key;
  GParamSpec* spec;
  std::string (*in_config)(const Config&);
};

const std::vector<KeyProperty>& key_properties() {
  static const std::vector<KeyProperty> properties = {
      {"gie-unique-id", count_spec("unique-id", "The stage number that results carry", 1, 15),
       [](const Config& config) { return std::to_string(config.unique_id); }},
      {"process-mode", process_mode_spec(),
       [](const Config& config) { return std::to_string(config.on_objects ? 2 : 1); }},
      {"batch-size", count_spec("batch-size", "The most objects to run at once", 1, 1),
       [](const Config& config) { return std::to_string(config.batch_size); }},
      {"interval", count_spec("interval", "Frames to skip after each that is inferred", 0, 0),
       [](const Config& config) { return std::to_string(config.interval); }},
      {"gpu-id", count_spec("gpu-id", "Which GPU to use", 0, 0),
       [](const Config& config) { return std::to_string(config.gpu_id); }},
      {"model-engine-file", text_spec("model-engine-file", "Where the engine is saved and loaded"),
       [](const Config& config) { return config.engine_file.string(); }},
      {"operate-on-gie-id",
       g_param_spec_int("infer-on-gie-id", "infer-on-gie-id", "Whose objects to work on; -1 for anyone's", -1,
                        G_MAXINT, -1, until_started),
       [](const Config& config) { return std::to_string(config.operate_on_id); }},
      {"operate-on-class-ids",
       text_spec("infer-on-class-ids", "The classes of objects to work on, as in 0:2"),
       [](const Config& config) { return fmt::format("{}", fmt::join(config.operate_on_classes, ":")); }},
      {"filter-out-class-ids", text_spec("filter-out-class-ids", "The classes to drop, as in 0;2"),
       [](const Config& config) { return fmt::format("{}", fmt::join(config.filter_out_classes, ";")); }},
      {"output-tensor-meta", flag_spec("output-tensor-meta", "Attach the network's outputs too"),
       [](const Config& config) { return std::to_string(config.output_tensors ? 1 : 0); }},
  };
  return properties;
}

std::string spelled(const GValue* value) {
  if (G_VALUE_HOLDS_STRING(value))
    return g_value_get_string(value) != nullptr ? g_value_get_string(value) : "";
  GValue number = G_VALUE_INIT;
  g_value_transform(value, g_value_init(&number, G_TYPE_INT));
  return std::to_string(g_value_get_int(&number));
}

void set_text(GValue* value, const std::string& text) {
  g_value_set_string(value, text.empty() ? nullptr : text.c_str());
}

/// A fault in the file is reported when the element starts.
Config config_or_defaults(const std::string& path) {
  try {
    return path.empty() ? Config() : video::read_config(path, {}, [](Severity, std::string_view) {});
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

void Settings::install_properties(GObjectClass* type) {
  const auto install = [type](guint id, GParamSpec* spec) {
    g_object_class_install_property(type, id, spec);
  };
  install(config_file_path, text_spec("config-file-path", "An nvinfer config: a key file, or YAML"));
  install(Property::device,
          text_spec("device", "auto (the GPU if there is one), cpu, cuda or cuda:N", "auto"));
  install(draw, flag_spec("draw", "Draw the boxes and labels of this and of earlier elements", at_any_time));
  install(results_file, text_spec("results-file", "Write a line of JSON for each frame to this file"));
  install(silent, flag_spec("silent", "Print no progress on stderr, only warnings"));
  for (guint id = first_key; const KeyProperty& property : key_properties()) install(id++, property.spec);
}

void Settings::set(guint property, const GValue* value) {
  std::string text = spelled(value);
  switch (property) {
    case config_file_path: config_path = text; return;
    case Property::device: device = text.empty() ? "auto" : text; return;
    case draw: draws = text != "0"; return;
    case results_file: results_path = text; return;
    case silent: is_silent = text != "0"; return;
    default: break;
  }
  const std::string key = key_properties().at(property - first_key).key;
  if (key.ends_with("class-ids")) std::ranges::replace(text, ':', ';');
  if (text.empty()) {
    overrides.erase(key);
  } else {
    overrides[key] = text;
  }
}

void Settings::get(guint property, GValue* value) const {
  switch (property) {
    case config_file_path: set_text(value, config_path); return;
    case Property::device: set_text(value, device); return;
    case draw: g_value_set_boolean(value, draws ? TRUE : FALSE); return;
    case results_file: set_text(value, results_path); return;
    case silent: g_value_set_boolean(value, is_silent ? TRUE : FALSE); return;
    default: break;
  }
  const auto& [key, spec, in_config] = key_properties().at(property - first_key);
  const auto found = overrides.find(key);
  const std::string text =
      found != overrides.end() ? found->second : in_config(config_or_defaults(config_path));
  if (G_VALUE_HOLDS_STRING(value)) {
    set_text(value, text);
  } else {
    gst_value_deserialize(value, text.c_str());
  }
}

}  // namespace camshaft::gstreamer
