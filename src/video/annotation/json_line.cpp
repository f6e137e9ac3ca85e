#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "camshaft/annotation.h"
#include "camshaft/media.h"

namespace camshaft::video {
namespace {

/// A file's name may be any bytes, but JSON must be UTF-8.
std::string json_string(std::string_view text) {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte <= 0x7f; });
  const std::optional<std::string> decoded = is_ascii ? std::nullopt : decode_text(text);
  std::string quoted = "\"";
  for (const unsigned char byte : decoded ? std::string_view(*decoded) : text) {
    if (byte < ' ' || byte == 0x7f || (byte > 0x7f && !decoded)) {
      quoted += fmt::format("\\u{:04x}", byte);
      continue;
    }
    if (byte == '"' || byte == '\\') quoted += '\\';
    quoted += static_cast<char>(byte);
  }
  return quoted + '"';
}

/// The fewest digits that read back as the same number. JSON has no infinity and no NaN.
template <class Number>
std::string json_number(Number number) {
  return std::isfinite(number) ? fmt::format("{}", number) : "null";
}

template <class Number>
std::string json_number(const std::optional<Number>& number) {
  return number ? json_number(*number) : "null";
}

template <class Number>
std::string json_numbers(std::span<const Number> numbers) {
  std::string list;
  for (const Number number : numbers) list += (list.empty() ? "" : ",") + json_number(number);
  return '[' + list + ']';
}

std::string json_values(const Tensor& tensor) {
  if (tensor.dtype() == DType::f64) return json_numbers(tensor.values<double>());
  const Tensor wide = tensor.converted(is_float(tensor.dtype()) ? DType::f32 : DType::i64);
  return is_float(tensor.dtype()) ? json_numbers(wide.values<float>()) : json_numbers(wide.values<int64_t>());
}

std::string json_of(const std::vector<RawOutputs>& outputs) {
  std::vector<std::string> items;
  for (const auto& [stage, tensors] : outputs) {
    for (const auto& [name, tensor] : tensors) {
      items.push_back(fmt::format(R"({{"stage":{},"name":{},"dtype":"{}","shape":[{}],"values":{}}})", stage,
                                  json_string(name), tensor.dtype(), join(tensor.shape(), ","),
                                  json_values(tensor)));
    }
  }
  return join(items, ",");
}

std::string json_of(const std::vector<Classification>& classifications) {
  std::vector<std::string> items;
  for (const Classification& found : classifications) {
    items.push_back(fmt::format(R"({{"stage":{},"attribute":{},"class":{},"label":{},"confidence":{}}})",
                                found.stage_id, found.attribute, found.class_id, json_string(found.label),
                                json_number(found.confidence)));
  }
  return join(items, ",");
}

std::string json_of(const std::vector<Object>& objects) {
  std::vector<std::string> items;
  for (const Object& object : objects) {
    const std::array box = {object.box.left, object.box.top, object.box.width, object.box.height};
    items.push_back(fmt::format(R"({{"stage":{},"class":{},"label":{},"confidence":{},"box":{},"parent":{},)"
                                R"("classifications":[{}],"tensors":[{}]}})",
                                object.stage_id, object.class_id, json_string(object.label),
                                json_number(object.confidence), json_numbers<float>(box),
                                json_number(object.parent), json_of(object.classifications),
                                json_of(object.raw)));
  }
  return join(items, ",");
}

}  // namespace

std::string json_line(const FrameRecord& record, const Findings& findings) {
  return fmt::format(R"({{"source":{},"frame":{},"time":{},"width":{},"height":{},"skipped":{},)"
                     R"("objects":[{}],"tensors":[{}]}})"
                     "\n",
                     json_string(record.source), record.index, json_number(record.seconds), record.width,
                     record.height, record.is_skipped, json_of(findings.objects), json_of(findings.raw));
}

}  // namespace camshaft::video
