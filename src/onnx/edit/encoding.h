// ONNX's messages as bytes. What is not being changed is copied as it lies, so no field is ever lost.
#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "camshaft/engine.h"
#include "onnx/proto.h"

namespace camshaft::onnx {

/// A message in the making.
class Encoded {
 public:
  Encoded& integer(uint32_t field, int64_t value);
  /// A string, or a nested message.
  Encoded& bytes(uint32_t field, std::string_view content);
  /// Fields that are encoded already.
  Encoded& verbatim(std::string_view fields);

  [[nodiscard]] const std::string& str() const& { return text_; }
  [[nodiscard]] std::string str() && { return std::move(text_); }

 private:
  std::string text_;
};

class Field;

/// Calls `visit` with each field, and with all of that field's bytes.
void each_whole_field(std::string_view message,
                      const std::function<void(const Field&, std::string_view whole)>& visit);
/// The content of a string or a nested message, which is empty if there is none.
std::string_view last_field(std::string_view message, uint32_t number);
Encoded without_fields(std::string_view message, std::initializer_list<uint32_t> numbers);
/// Takes the bytes over.
Blob blob_of(std::string bytes);

/// The elements as `raw_data` holds them.
Blob raw_data_of(const Tensor& tensor);
/// A `TensorProto` that has yet to be given its elements, by one of the next two.
Encoded tensor_header(std::string_view name, const Tensor& tensor);
std::string with_raw_data(Encoded header, const Blob& data);
std::string with_external_data(Encoded header, std::string_view location, size_t offset, size_t length);

/// A `TypeProto`.
std::string encode_type(const ValueInfo& info);
/// What `read_datum` reads.
std::string encode_datum(const Datum& datum, const Port& port);

}  // namespace camshaft::onnx
