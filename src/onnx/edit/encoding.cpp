// The numbers are the field numbers of onnx.proto and onnx-data.proto.
#include "onnx/edit/encoding.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "base/small_types.h"
#include "onnx/wire.h"

namespace camshaft::onnx {
namespace {

Encoded holding(uint32_t field, const Encoded& inner) {
  return std::move(Encoded().bytes(field, inner.str()));
}

Encoded encode_shape(std::span<const Dimension> shape) {
  Encoded axes;
  for (const auto& [size, name] : shape) {
    Encoded axis;
    if (size >= 0) axis.integer(1, size);
    if (size < 0 && !name.empty()) axis.bytes(2, name);
    axes.bytes(1, axis.str());
  }
  return axes;
}

std::string encode_tensor(std::string_view name, const Tensor& tensor) {
  return with_raw_data(tensor_header(name, tensor), raw_data_of(tensor));
}

}  // namespace

Encoded& Encoded::integer(uint32_t field, int64_t value) {
  protozero::pbf_writer(text_).add_int64(field, value);
  return *this;
}

Encoded& Encoded::bytes(uint32_t field, std::string_view content) {
  protozero::pbf_writer(text_).add_bytes(field, content.data(), content.size());
  return *this;
}

Encoded& Encoded::verbatim(std::string_view fields) {
  text_ += fields;
  return *this;
}

void each_whole_field(std::string_view message,
                      const std::function<void(const Field&, std::string_view whole)>& visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next()) {
    const Field field(reader);
    const size_t length = message.size() - reader.length();
    visit(field, message.substr(0, length));
    message.remove_prefix(length);
  }
}

std::string_view last_field(std::string_view message, uint32_t number) {
  std::string_view found;
  each_field(message, [&](const Field& field) {
    if (field.number() == number) found = field.bytes();
  });
  return found;
}

Encoded without_fields(std::string_view message, std::initializer_list<uint32_t> numbers) {
  Encoded rest;
  each_whole_field(message, [&](const Field& field, std::string_view whole) {
    if (std::ranges::count(numbers, field.number()) == 0) rest.verbatim(whole);
  });
  return rest;
}

Blob blob_of(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {std::as_bytes(std::span(*owner)), owner};
}

Blob raw_data_of(const Tensor& tensor) {
  const int bits_each = bit_width_of(tensor.dtype());
  if (bits_each >= 8) return {{tensor.data(), tensor.bytes()}, std::make_shared<const Tensor>(tensor)};

  std::string packed;
  unsigned held = 0;
  int held_bits = 0;
  for (const uint8_t code : tensor.values<uint8_t>()) {
    held |= (code & ((1U << bits_each) - 1)) << held_bits;
    for (held_bits += bits_each; held_bits >= 8; held_bits -= 8)
      packed += static_cast<char>(std::exchange(held, held >> 8));
  }
  if (held_bits > 0) packed += static_cast<char>(held);
  return blob_of(std::move(packed));
}

Encoded tensor_header(std::string_view name, const Tensor& tensor) {
  Encoded header;
  for (const int64_t size : tensor.shape()) header.integer(1, size);
  header.integer(2, static_cast<int64_t>(tensor.dtype())).bytes(8, name);
  return header;
}

std::string with_raw_data(Encoded header, const Blob& data) {
  return std::move(header.bytes(9, data.text())).str();
}

std::string with_external_data(Encoded header, std::string_view location, size_t offset, size_t length) {
  const auto add = [&](std::string_view key, std::string_view value) {
    header.bytes(13, Encoded().bytes(1, key).bytes(2, value).str());
  };
  add("location", location);
  add("offset", std::to_string(offset));
  add("length", std::to_string(length));
  return header.integer(14, 1).str();
}

std::string encode_type(const ValueInfo& info) {
  Encoded tensor;
  tensor.integer(1, info.element_type);
  if (info.shape) tensor.bytes(2, encode_shape(*info.shape).str());
  Encoded type = holding(1, tensor);
  if (info.is_sequence) type = holding(4, holding(1, type));
  if (info.is_optional) type = holding(9, holding(1, type));
  return std::move(type).str();
}

std::string encode_datum(const Datum& datum, const Port& port) {
  constexpr int64_t of_tensors = 1;
  constexpr int64_t of_sequences = 3;
  const auto* tensor = std::get_if<Tensor>(&datum);
  const auto* sequence = std::get_if<Sequence>(&datum);
  if (tensor != nullptr && !port.is_optional) return encode_tensor(port.name, *tensor);

  Encoded holder;
  holder.bytes(1, port.name).integer(2, port.is_optional && port.is_sequence ? of_sequences : of_tensors);
  if (tensor != nullptr) holder.bytes(3, encode_tensor("", *tensor));
  if (sequence != nullptr && port.is_optional) return holder.bytes(5, encode_datum(datum, {})).str();
  if (sequence != nullptr) {
    for (const Tensor& member : *sequence) holder.bytes(3, encode_tensor("", member));
  }
  return std::move(holder).str();
}

}  // namespace camshaft::onnx
