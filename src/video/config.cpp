// What each key of a config means.
#include <algorithm>

#include "base/parse.h"
#include "base/reporter.h"
#include "base/spelling.h"
#include "base/text.h"
#include "video/config_file.h"
#include "video/input.h"
#include "video/labels.h"

namespace camshaft::video {
namespace {

constexpr std::string_view class_prefix = "class-attrs-";

/// A config, and what is needed only while it is read.
struct Draft : Config {
  Reporter reporter;
  bool wants_best_precision = false;
};

template <class Target>
struct Key {
  std::string_view name;
  void (*read)(Target&, const Setting&);
};

void read_label_file(Draft& config, const Setting& setting) {
  if (setting.text().empty()) return;
  try {
    config.labels = read_labels(setting.path());
  } catch (Error& error) {
    error.within(setting.place())
        .hint("name a file with a label on each line; paths start at the config's folder");
    throw;
  }
  if (config.labels.empty()) config.reporter.warn("{}: the file holds no labels", setting.place());
}

void read_network_mode(Draft& config, const Setting& setting) {
  constexpr std::array precisions = {Precision::fp32, Precision::int8, Precision::fp16, Precision::int8};
  const int mode = setting.choice({"FP32", "INT8", "FP16", "best"});
  config.precision = precisions.at(mode);
  config.wants_best_precision = mode == 3;
}

void read_network_type(Draft& config, const Setting& setting) {
  const std::string& type = setting.text();
  if (type == "0") {
    config.network_type = NetworkType::detector;
  } else if (type == "1") {
    config.network_type = NetworkType::classifier;
  } else if (type == "100") {
    config.network_type = NetworkType::raw;
  } else {
    throw setting.refusal("one of 0 (detector), 1 (classifier), 100 (raw tensors)")
        .hint("segmentation and instance masks are not decoded; with 100 you get their tensors");
  }
}

void read_dims(Draft& config, const Setting& setting) {
  const std::vector<Setting> items = setting.items();
  // The legacy keys have a fourth number, for UFF's axis order. Any other means that the batch came first.
  const bool has_order = items.size() == 4 && (items[3].text() == "0" || items[3].text() == "1");
  if (items.size() != 3 && !has_order) throw setting.refusal("channels;height;width");
  config.infer_dims.clear();
  for (const Setting& item : std::span(items).first(3))
    config.infer_dims.push_back(item.integer(1, largest_input_side));
  config.places["infer-dims"] = setting.place();
}

void read_scaling_filter(Draft& config, const Setting& setting) {
  const int filter =
      setting.choice({"nearest", "bilinear", "cubic", "super", "Lanczos", "nearest", "nearest"});
  config.scaling_filter = filter >= 1 && filter <= 4 ? ScalingFilter::bilinear : ScalingFilter::nearest;
  if (filter >= 2 && filter <= 4)
    config.reporter.warn("{}: scaling is bilinear in its place", setting.place());
}

void read_layer_precisions(Draft& config, const Setting& setting) {
  config.layer_precisions.clear();
  for (const Setting& item : setting.items()) {
    // The layer's own name may hold colons.
    const std::string layer = item.text().substr(0, item.text().rfind(':'));
    const size_t colon = layer.rfind(':');
    const std::string precision = colon == std::string::npos ? "" : layer.substr(colon + 1);
    if (precision != "fp32" && precision != "fp16" && precision != "int8")
      throw item.refusal("layer:precision:device, with fp32, fp16 or int8");
    config.layer_precisions.push_back({layer.substr(0, colon), parse_precision(precision)});
  }
}

void warn_if_on(Draft& config, const Setting& setting) {
  if (setting.flag()) config.reporter.warn("{}: this is not supported, and has no effect", setting.place());
}

void read_engine_function(Draft& config, const Setting& setting) {
  if (setting.text().empty() || setting.text() == "NvDsInferYoloCudaEngineGet") return;
  config.reporter.warn("{}: the function is not called; the engine is built from onnx-file", setting.place());
}

/// Keys for what only TensorRT, NVIDIA's tracker or a Jetson has. Real configs are full of them.
constexpr auto idle_keys = std::to_array<std::string_view>({"workspace-size",
                                                            "force-implicit-batch-dim",
                                                            "uff-file",
                                                            "uff-input-order",
                                                            "uff-input-blob-name",
                                                            "tlt-encoded-model",
                                                            "tlt-model-key",
                                                            "model-file",
                                                            "proto-file",
                                                            "custom-network-config",
                                                            "use-dla-core",
                                                            "scaling-compute-hw",
                                                            "output-io-formats",
                                                            "classifier-async-mode",
                                                            "classifier-type",
                                                            "secondary-reinfer-interval",
                                                            "segmentation-threshold",
                                                            "segmentation-output-order",
                                                            "parse-segmentation-func-name",
                                                            "parse-bbox-instance-mask-func-name",
                                                            "disable-output-host-copy",
                                                            "crop-objects-to-roi-boundary",
                                                            "enable-max-frame-cache",
                                                            "auto-inc-mem",
                                                            "max-gpu-mem-per"});

// clang-format off
constexpr auto property_keys = std::to_array<Key<Draft>>({
    {"gie-unique-id", [](Draft& c, const Setting& s) { c.unique_id = s.integer(1); }},
    {"onnx-file", [](Draft& c, const Setting& s) { c.onnx_file = s.path(); }},
    {"model-engine-file", [](Draft& c, const Setting& s) { c.engine_file = s.path(); }},
    {"int8-calib-file", [](Draft& c, const Setting& s) { c.calibration_file = s.path(); }},
    {"labelfile-path", read_label_file},
    {"network-mode", read_network_mode},
    {"layer-device-precision", read_layer_precisions},
    {"gpu-id", [](Draft& c, const Setting& s) { c.gpu_id = s.integer(0); }},
    {"batch-size", [](Draft& c, const Setting& s) { c.batch_size = s.integer(1, largest_batch); }},
    {"infer-dims", read_dims},
    {"input-dims", read_dims},
    {"uff-input-dims", read_dims},
    {"network-input-order", [](Draft& c, const Setting& s) { c.channels_last = s.choice({"NCHW", "NHWC"}) == 1; }},
    {"model-color-format", [](Draft& c, const Setting& s) {
       c.color_format = static_cast<ColorFormat>(s.choice({"RGB", "BGR", "gray"}));
     }},
    {"net-scale-factor", [](Draft& c, const Setting& s) { c.scale_factor = s.number(); }},
    {"offsets", [](Draft& c, const Setting& s) { c.offsets = s.numbers(); }},
    {"mean-file", [](Draft& c, const Setting& s) { c.mean_file = s.path(); }},
    {"maintain-aspect-ratio", [](Draft& c, const Setting& s) { c.maintain_aspect_ratio = s.flag(); }},
    {"symmetric-padding", [](Draft& c, const Setting& s) { c.symmetric_padding = s.flag(); }},
    {"scaling-filter", read_scaling_filter},
    {"interval", [](Draft& c, const Setting& s) { c.interval = s.integer(0); }},
    {"process-mode", [](Draft& c, const Setting& s) { c.on_objects = s.choice({"", "frames", "objects"}) == 2; }},
    {"gie-mode", [](Draft& c, const Setting& s) { c.on_objects = s.choice({"", "frames", "objects"}) == 2; }},
    {"operate-on-gie-id", [](Draft& c, const Setting& s) { c.operate_on_id = s.integer(-1); }},
    {"operate-on-class-ids", [](Draft& c, const Setting& s) { c.operate_on_classes = s.integers(-1); }},
    {"input-object-min-width", [](Draft& c, const Setting& s) { c.input_objects.min_width = s.integer(0); }},
    {"input-object-min-height", [](Draft& c, const Setting& s) { c.input_objects.min_height = s.integer(0); }},
    {"input-object-max-width", [](Draft& c, const Setting& s) { c.input_objects.max_width = s.integer(0); }},
    {"input-object-max-height", [](Draft& c, const Setting& s) { c.input_objects.max_height = s.integer(0); }},
    {"network-type", read_network_type},
    {"is-classifier", [](Draft& c, const Setting& s) { if (s.flag()) c.network_type = NetworkType::classifier; }},
    {"output-tensor-meta", [](Draft& c, const Setting& s) { c.output_tensors = s.flag(); }},
    {"output-blob-names", [](Draft& c, const Setting& s) { c.output_names = fields_of(s.text()); }},
    {"custom-lib-path", [](Draft& c, const Setting& s) { c.custom_library = s.path(); }},
    {"parse-bbox-func-name", [](Draft& c, const Setting& s) { c.box_parser = s.text(); }},
    {"parse-classifier-func-name", [](Draft& c, const Setting& s) { c.classifier_parser = s.text(); }},
    {"engine-create-func-name", read_engine_function},
    {"classifier-threshold", [](Draft& c, const Setting& s) { c.classifier_threshold = s.number(); }},
    {"num-detected-classes", [](Draft& c, const Setting& s) { c.class_count = s.integer(0, most_classes); }},
    {"cluster-mode", [](Draft& c, const Setting& s) {
       c.cluster_mode = static_cast<ClusterMode>(s.choice({"group rectangles", "DBSCAN", "NMS", "DBSCAN and NMS", "none"}));
     }},
    {"enable-dbscan", [](Draft& c, const Setting& s) { if (s.flag()) c.cluster_mode = ClusterMode::dbscan; }},
    {"filter-out-class-ids", [](Draft& c, const Setting& s) { c.filter_out_classes = s.integers(-1); }},
    {"enable-dla", warn_if_on},
    {"input-tensor-from-meta", warn_if_on},
    {"output-instance-mask", warn_if_on},
});
// clang-format on

Color color_in(const Setting& setting) {
  const std::vector<Setting> items = setting.items();
  if (items.size() != 4) throw setting.refusal("red;green;blue;opacity");
  return {items[0].fraction(), items[1].fraction(), items[2].fraction(), items[3].fraction()};
}

using Class = ClassAttributes;

constexpr auto class_keys = std::to_array<Key<Class>>({
    {"pre-cluster-threshold", [](Class& c, const Setting& s) { c.pre_cluster_threshold = s.number(); }},
    {"threshold", [](Class& c, const Setting& s) { c.pre_cluster_threshold = s.number(); }},
    {"post-cluster-threshold", [](Class& c, const Setting& s) { c.post_cluster_threshold = s.number(); }},
    {"nms-iou-threshold", [](Class& c, const Setting& s) { c.nms_iou_threshold = s.fraction(); }},
    {"topk", [](Class& c, const Setting& s) { c.topk = s.integer(-1); }},
    {"eps", [](Class& c, const Setting& s) { c.eps = s.number(); }},
    {"group-threshold", [](Class& c, const Setting& s) { c.group_threshold = s.integer(0); }},
    {"minBoxes", [](Class& c, const Setting& s) { c.min_boxes = s.integer(0); }},
    {"dbscan-min-score", [](Class& c, const Setting& s) { c.dbscan_min_score = s.number(); }},
    {"roi-top-offset", [](Class& c, const Setting& s) { c.roi_top_offset = s.integer(0); }},
    {"roi-bottom-offset", [](Class& c, const Setting& s) { c.roi_bottom_offset = s.integer(0); }},
    {"detected-min-w", [](Class& c, const Setting& s) { c.detected.min_width = s.integer(0); }},
    {"detected-min-h", [](Class& c, const Setting& s) { c.detected.min_height = s.integer(0); }},
    {"detected-max-w", [](Class& c, const Setting& s) { c.detected.max_width = s.integer(0); }},
    {"detected-max-h", [](Class& c, const Setting& s) { c.detected.max_height = s.integer(0); }},
    {"border-color", [](Class& c, const Setting& s) { c.border_color = color_in(s); }},
    {"bg-color", [](Class& c, const Setting& s) { c.background_color = color_in(s); }},
});

template <class Keys>
std::vector<std::string_view> names_of(const Keys& keys) {
  std::vector<std::string_view> names;
  for (const auto& key : keys) names.push_back(key.name);
  return names;
}

std::string_view nearest_name(std::string_view wrong, std::span<const std::string_view> names) {
  return std::ranges::min(names, {}, [&](std::string_view name) {
    return 2 * edits_to_find(wrong, name) + edits_to_find(name, wrong);
  });
}

template <class Target, size_t kCount>
bool try_to_apply(const std::array<Key<Target>, kCount>& keys, const Setting& setting, Target& target) {
  const auto key = std::ranges::find(keys, setting.key(), &Key<Target>::name);
  if (key != keys.end()) key->read(target, setting);
  return key != keys.end();
}

void warn_of_unknown_key(const Setting& setting, bool is_property, const Reporter& reporter) {
  std::vector<std::string_view> own = names_of(property_keys);
  own.insert(own.end(), idle_keys.begin(), idle_keys.end());
  std::vector<std::string_view> others = names_of(class_keys);
  if (!is_property) std::swap(own, others);
  if (std::ranges::count(others, setting.key()) > 0) {
    reporter.warn("{}: ignored, because it belongs in the group {}", setting.place(),
                  is_property ? "class-attrs-all" : "property");
  } else {
    reporter.warn("{}: this key is unknown, and ignored; did you mean {}?", setting.place(),
                  in_quotes(nearest_name(setting.key(), own)));
  }
}

/// Of the groups of one name, with the last of each key.
std::vector<Setting> settings_of(std::span<const Group> groups, std::string_view name,
                                 const Reporter& reporter) {
  std::vector<Setting> settings;
  for (const Group& group : groups) {
    if (group.name != name) continue;
    for (const Setting& setting : group.settings) {
      std::erase_if(settings, [&](const Setting& earlier) {
        if (earlier.key() == setting.key() && earlier.text() != setting.text())
          reporter.warn("{}: ignored, because the key comes again", earlier.place());
        return earlier.key() == setting.key();
      });
      settings.push_back(setting);
    }
  }
  return settings;
}

void read_properties(Draft& config, std::span<const Group> groups, const Overrides& overrides) {
  if (std::ranges::count(groups, "property", &Group::name) == 0) {
    const bool is_application = std::ranges::count(groups, "primary-gie", &Group::name) > 0;
    throw file_error("it has no group \"property\"")
        .within(config.path.string())
        .hint(is_application
                  ? "this is deepstream-app's config; give the file that its primary-gie names as config-file"
                  : "an nvinfer config has its model's keys under [property]");
  }
  std::vector<Setting> settings = settings_of(groups, "property", config.reporter);
  std::erase_if(settings, [&](const Setting& setting) { return overrides.contains(setting.key()); });
  for (const auto& [key, value] : overrides)
    settings.emplace_back(key, value, "override of " + config.path.string(), "");
  for (const Setting& setting : settings) {
    config.places[setting.key()] = setting.place();
    if (!try_to_apply(property_keys, setting, config) && std::ranges::count(idle_keys, setting.key()) == 0)
      warn_of_unknown_key(setting, true, config.reporter);
  }
  if (config.wants_best_precision && config.calibration_file.empty()) config.precision = Precision::fp16;
}

/// A class's own group starts from `class-attrs-all`, wherever that stands.
void read_classes(Draft& config, std::span<const Group> groups) {
  const auto read = [&](std::string_view name, ClassAttributes& attributes) {
    for (const Setting& setting : settings_of(groups, name, config.reporter)) {
      if (!try_to_apply(class_keys, setting, attributes))
        warn_of_unknown_key(setting, false, config.reporter);
    }
  };
  constexpr auto usual_groups =
      std::to_array<std::string_view>({"property", "class-attrs-all", "class-attrs-0"});
  read("class-attrs-all", config.all_classes);
  for (const Group& group : groups) {
    if (group.name == "property" || group.name == "class-attrs-all") continue;
    const std::optional<int> id = group.name.starts_with(class_prefix)
                                      ? parse_count<int>(group.name.substr(class_prefix.size()))
                                      : std::nullopt;
    if (!id) {
      config.reporter.warn("{}: the group {} is unknown, and ignored; did you mean {}?", group.place,
                           in_quotes(group.name), in_quotes(nearest_name(group.name, usual_groups)));
    } else if (config.classes.emplace(*id, config.all_classes).second) {
      read(group.name, config.classes[*id]);
      if (config.class_count > 0 && *id >= config.class_count)
        config.reporter.warn("{}: there is no class {}, as num-detected-classes is {}", group.place, *id,
                             config.class_count);
    }
  }
}

}  // namespace

Config read_config(const std::filesystem::path& path, const Overrides& overrides,
                   const std::function<void(Severity, std::string_view)>& on_log) {
  const std::vector<Group> groups = read_groups(path);
  Draft config = {{.path = path}, Reporter({.on_log = on_log})};
  read_properties(config, groups, overrides);
  read_classes(config, groups);
  return static_cast<Config&&>(config);
}

}  // namespace camshaft::video
