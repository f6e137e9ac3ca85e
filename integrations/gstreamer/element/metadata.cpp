#include "element/metadata.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "camshaft/error.h"

namespace camshaft::gstreamer {
namespace {

using Meta = GstVideoRegionOfInterestMeta;

constexpr const char* frame_meta_name = "CamshaftFrameMeta";
constexpr int no_parent = -1;

int int_field(const GstStructure* structure, const char* name, int otherwise = 0) {
  gst_structure_get_int(structure, name, &otherwise);
  return otherwise;
}

float float_field(const GstStructure* structure, const char* name) {
  double value = 0;
  gst_structure_get_double(structure, name, &value);
  return static_cast<float>(value);
}

std::string text_field(const GstStructure* structure, const char* name) {
  const char* const text = gst_structure_get_string(structure, name);
  return text != nullptr ? text : "";
}

void append_to_array(GstStructure* structure, const char* name, GValue& item) {
  GValue array = G_VALUE_INIT;
  g_value_init(&array, GST_TYPE_ARRAY);
  if (const GValue* const earlier = gst_structure_get_value(structure, name)) g_value_copy(earlier, &array);
  gst_value_array_append_and_take_value(&array, &item);
  gst_structure_take_value(structure, name, &array);
}

std::vector<const GValue*> array_field(const GstStructure* structure, const char* name) {
  std::vector<const GValue*> items;
  if (gst_structure_has_field_typed(structure, name, GST_TYPE_ARRAY) == FALSE) return items;
  const GValue* const array = gst_structure_get_value(structure, name);
  for (guint i = 0; i < gst_value_array_get_size(array); ++i)
    items.push_back(gst_value_array_get_value(array, i));
  return items;
}

/// As GStreamer's own properties spell colours: 0xAARRGGBB.
guint packed(const video::Color& color) {
  guint argb = 0;
  for (const float part : {color[3], color[0], color[1], color[2]})
    argb = argb << 8 | static_cast<guint>(std::lround(255 * std::clamp(part, 0.0F, 1.0F)));
  return argb;
}

std::optional<video::Color> color_field(const GstStructure* structure, const char* name) {
  guint argb = 0;
  if (gst_structure_get_uint(structure, name, &argb) == FALSE) return std::nullopt;
  const auto part = [argb](int shift) { return static_cast<float>(argb >> shift & 0xff) / 255; };
  return video::Color{part(16), part(8), part(0), part(24)};
}

/// The x, y, w and h of a meta.
std::array<guint, 4> whole_pixels(const video::Box& box) {
  const auto edge = [](float position) { return static_cast<guint>(std::lround(std::fmax(position, 0.0F))); };
  return {edge(box.left), edge(box.top), edge(box.left + box.width) - edge(box.left),
          edge(box.top + box.height) - edge(box.top)};
}

// clang-format off
GstStructure* detection_param(const video::Object& object) {
  GstStructure* const param = gst_structure_new("detection",
      "stage", G_TYPE_INT, object.stage_id,
      "class", G_TYPE_INT, object.class_id,
      "label", G_TYPE_STRING, object.label.c_str(),
      "confidence", G_TYPE_DOUBLE, double{object.confidence},
      "left", G_TYPE_DOUBLE, double{object.box.left},
      "top", G_TYPE_DOUBLE, double{object.box.top},
      "width", G_TYPE_DOUBLE, double{object.box.width},
      "height", G_TYPE_DOUBLE, double{object.box.height},
      "border-color", G_TYPE_UINT, packed(object.border_color), nullptr);
  if (object.background_color)
    gst_structure_set(param, "bg-color", G_TYPE_UINT, packed(*object.background_color), nullptr);
  return param;
}

GstStructure* classification_param(const video::Classification& found) {
  return gst_structure_new("classification",
      "stage", G_TYPE_INT, found.stage_id,
      "attribute", G_TYPE_INT, found.attribute,
      "class", G_TYPE_INT, found.class_id,
      "label", G_TYPE_STRING, found.label.c_str(),
      "confidence", G_TYPE_DOUBLE, double{found.confidence}, nullptr);
}

GstStructure* tensor_param(int stage, const std::string& name, const Tensor& tensor) {
  GBytes* const data = g_bytes_new(tensor.data(), tensor.bytes());
  GstStructure* const param = gst_structure_new("tensor",
      "stage", G_TYPE_INT, stage,
      "name", G_TYPE_STRING, name.c_str(),
      "dtype", G_TYPE_INT, static_cast<int>(tensor.dtype()),
      "data", G_TYPE_BYTES, data, nullptr);
  // clang-format on
  g_bytes_unref(data);
  for (const int64_t size : tensor.shape()) {
    GValue item = G_VALUE_INIT;
    g_value_set_int64(g_value_init(&item, G_TYPE_INT64), size);
    append_to_array(param, "shape", item);
  }
  return param;
}

/// Calls `take` with a new structure for each tensor of `outputs[first...]`.
template <class Take>
void make_tensor_params(const std::vector<video::RawOutputs>& outputs, size_t first, const Take& take) {
  for (const auto& [stage, tensors] : std::span(outputs).subspan(first)) {
    for (const auto& [name, tensor] : tensors) take(tensor_param(stage, name, tensor));
  }
}

void read_tensor(const GstStructure* param, std::vector<video::RawOutputs>& outputs) {
  if (gst_structure_has_field_typed(param, "data", G_TYPE_BYTES) == FALSE) return;
  std::vector<int64_t> shape;
  for (const GValue* size : array_field(param, "shape")) shape.push_back(g_value_get_int64(size));
  Tensor tensor(static_cast<DType>(int_field(param, "dtype")), shape);
  gsize bytes = 0;
  const void* const data = g_bytes_get_data(
      static_cast<GBytes*>(g_value_get_boxed(gst_structure_get_value(param, "data"))), &bytes);
  if (bytes != tensor.bytes())
    throw Error(Error::Kind::argument,
                "the data of a tensor in the metadata does not fit " + describe(tensor));
  std::copy_n(static_cast<const std::byte*>(data), bytes, tensor.data());
  outputs.push_back({int_field(param, "stage"), {{text_field(param, "name"), tensor}}});
}

void read_detection(const GstStructure* param, const Meta& meta, video::Object& object) {
  object.stage_id = int_field(param, "stage");
  object.class_id = int_field(param, "class");
  object.label = text_field(param, "label");
  object.confidence = float_field(param, "confidence");
  object.border_color = color_field(param, "border-color").value_or(object.border_color);
  object.background_color = color_field(param, "bg-color");
  // A scaler or a tracker may have moved the region since, and they leave the params alone.
  const video::Box exact = {float_field(param, "left"), float_field(param, "top"),
                            float_field(param, "width"), float_field(param, "height")};
  if (whole_pixels(exact) == std::array{meta.x, meta.y, meta.w, meta.h}) object.box = exact;
}

/// Without those of other makers.
std::vector<const GstStructure*> own_params(const Meta& meta) {
  std::vector<const GstStructure*> params;
  for (const GList* link = meta.params; link != nullptr; link = link->next) {
    const auto* const param = static_cast<const GstStructure*>(link->data);
    if (gst_structure_has_field_typed(param, "stage", G_TYPE_INT) == TRUE) params.push_back(param);
  }
  return params;
}

video::Object object_of(const Meta& meta) {
  video::Object object{.class_id = 0,
                       .confidence = 1,
                       .box = {static_cast<float>(meta.x), static_cast<float>(meta.y),
                               static_cast<float>(meta.w), static_cast<float>(meta.h)},
                       .label = meta.roi_type != 0 ? g_quark_to_string(meta.roi_type) : ""};
  for (const GstStructure* param : own_params(meta)) {
    const std::string_view kind = gst_structure_get_name(param);
    if (kind == "detection") read_detection(param, meta, object);
    if (kind == "tensor") read_tensor(param, object.raw);
    if (kind == "classification") {
      object.classifications.push_back({int_field(param, "stage"), int_field(param, "attribute"),
                                        int_field(param, "class"), float_field(param, "confidence"),
                                        text_field(param, "label")});
    }
  }
  return object;
}

GstStructure* frame_fields(GstBuffer* buffer) {
  GstCustomMeta* const meta = gst_buffer_get_custom_meta(buffer, frame_meta_name);
  return meta != nullptr ? gst_custom_meta_get_structure(meta) : nullptr;
}

GstStructure* writable_frame_fields(GstBuffer* buffer) {
  if (frame_fields(buffer) == nullptr) gst_buffer_add_custom_meta(buffer, frame_meta_name);
  return frame_fields(buffer);
}

// Converters and scalers pass on a region without its params, but the frame's meta whole. So that has a copy.

std::string copy_name(const Meta& meta) {
  return "region-" + std::to_string(meta.id) + "-" + std::to_string(meta.roi_type);
}

void keep_params(const Meta& meta, GstBuffer* buffer) {
  if (meta.id == 0) return;  // Its maker does not number regions.
  GValue array = G_VALUE_INIT;
  g_value_init(&array, GST_TYPE_ARRAY);
  for (const GstStructure* param : own_params(meta)) {
    GValue item = G_VALUE_INIT;
    gst_value_set_structure(g_value_init(&item, GST_TYPE_STRUCTURE), param);
    gst_value_array_append_and_take_value(&array, &item);
  }
  gst_structure_take_value(writable_frame_fields(buffer), copy_name(meta).c_str(), &array);
}

void restore_params(Meta& meta, const GstStructure* fields) {
  if (fields == nullptr || !own_params(meta).empty()) return;
  for (const GValue* item : array_field(fields, copy_name(meta).c_str()))
    gst_video_region_of_interest_meta_add_param(&meta, gst_structure_copy(gst_value_get_structure(item)));
}

}  // namespace

void register_frame_meta() {
  std::array<const char*, 1> no_tags = {nullptr};
  gst_meta_register_custom(frame_meta_name, no_tags.data(), nullptr, nullptr, nullptr);
}

BufferFindings::BufferFindings(GstBuffer* buffer) : buffer_(buffer) {
  const GstStructure* const fields = frame_fields(buffer);
  gpointer cursor = nullptr;
  while (GstMeta* const found =
             gst_buffer_iterate_meta_filtered(buffer, &cursor, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    auto* const meta = reinterpret_cast<Meta*>(found);
    restore_params(*meta, fields);
    video::Object& object = findings_.objects.emplace_back(object_of(*meta));
    const auto parent =
        std::ranges::find(regions_, meta->parent_id, [](const Region& region) { return region.meta->id; });
    // Makers that know no parents leave both numbers at 0.
    if (parent != regions_.end() && meta->parent_id != meta->id) object.parent = parent - regions_.begin();
    regions_.push_back({meta, object.classifications.size(), object.raw.size()});
  }
  if (fields != nullptr) {
    for (const GValue* item : array_field(fields, "tensors"))
      read_tensor(gst_value_get_structure(item), findings_.raw);
  }
  attached_raw_ = findings_.raw.size();
}

bool BufferFindings::is_skipped() const {
  const GstStructure* const fields = frame_fields(buffer_);
  return fields != nullptr && gst_structure_has_field(fields, "skipped") == TRUE;
}

void BufferFindings::add_region(const video::Object& object) {
  const auto [x, y, w, h] = whole_pixels(object.box);
  const char* const type = object.label.empty() ? "object" : object.label.c_str();
  Meta* const meta = gst_buffer_add_video_region_of_interest_meta(buffer_, type, x, y, w, h);
  meta->id = 1;
  for (const Region& region : regions_) meta->id = std::max(meta->id, region.meta->id + 1);
  meta->parent_id = object.parent ? regions_.at(*object.parent).meta->id : no_parent;
  gst_video_region_of_interest_meta_add_param(meta, detection_param(object));
  regions_.push_back({meta});
}

void BufferFindings::attach_additions(bool was_skipped) {
  for (size_t i = 0; i < findings_.objects.size(); ++i) {
    const video::Object& object = findings_.objects[i];
    if (i == regions_.size()) add_region(object);
    const auto add_param = [&](GstStructure* param) {
      gst_video_region_of_interest_meta_add_param(regions_[i].meta, param);
    };
    for (const auto& found : std::span(object.classifications).subspan(regions_[i].classifications))
      add_param(classification_param(found));
    make_tensor_params(object.raw, regions_[i].raw, add_param);
    keep_params(*regions_[i].meta, buffer_);
  }
  make_tensor_params(findings_.raw, attached_raw_, [this](GstStructure* param) {
    GValue item = G_VALUE_INIT;
    g_value_take_boxed(g_value_init(&item, GST_TYPE_STRUCTURE), param);
    append_to_array(writable_frame_fields(buffer_), "tensors", item);
  });
  if (was_skipped)
    gst_structure_set(writable_frame_fields(buffer_), "skipped", G_TYPE_BOOLEAN, TRUE, nullptr);
}

}  // namespace camshaft::gstreamer
