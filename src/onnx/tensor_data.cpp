#include "onnx/tensor_data.h"

#include <algorithm>
#include <cmath>

#include "base/bulk_copy.h"
#include "base/parse.h"
#include "base/small_types.h"
#include "base/text.h"
#include "ir/scalar.h"
#include "onnx/import.h"
#include "onnx/unsupported.h"
#include "onnx/wire.h"
#include "ops/builder.h"

namespace camshaft::onnx {
namespace {

std::string label(const TensorProto& tensor) {
  return tensor.name.empty() ? "the tensor" : "tensor " + in_quotes(tensor.name);
}

/// A double, since the dims may be absurd.
double bytes_needed(const TensorProto& tensor, int bits_each) {
  double bytes = bits_each / 8.0;
  for (const int64_t size : tensor.dims) {
    require(size >= 0, "{} has a negative size in [{}]", label(tensor), join(tensor.dims, ","));
    bytes *= static_cast<double>(size);
  }
  return std::ceil(bytes);
}

std::optional<size_t> external_number(const TensorProto& tensor, std::string_view key) {
  const auto found = tensor.external_data.find(key);
  if (found == tensor.external_data.end()) return std::nullopt;
  const std::string_view text = found->second;
  const std::optional<size_t> number = parse_count<size_t>(text);
  require(number.has_value(), "{} gives its external {} as {}, which is not a byte count", label(tensor), key,
          in_quotes(text));
  return number;
}

Blob external_bytes(const TensorProto& tensor, const Source& source, double needed) {
  const std::string_view location = location_of(tensor);
  const auto file = std::ranges::find(source.external_files, location, &ExternalFile::location);
  require(file != source.external_files.end(), "{} is stored in {}, which did not come with it",
          label(tensor), in_quotes(location));
  const size_t size = file->content.size();
  const size_t offset = external_number(tensor, "offset").value_or(0);
  const size_t stated = external_number(tensor, "length").value_or(0);
  const double length = stated > 0 ? static_cast<double>(stated) : needed;
  if (offset > size || length > static_cast<double>(size - offset)) {
    throw model_error("{} needs {:.0f} bytes from offset {} of {}, which has only {}", label(tensor), length,
                      offset, in_quotes(location), size)
        .hint("that file is truncated or belongs to another model; download or copy it again");
  }
  return file->content.slice(offset, static_cast<size_t>(length));
}

/// The typed data fields, laid out as raw data would be.
Blob typed_bytes(const TensorProto& tensor, DType dtype) {
  const auto bytes = std::make_shared<std::string>();
  const auto append_integer = [&, width = size_of(dtype)](int64_t value) {
    bytes->append(reinterpret_cast<const char*>(&value), width);
  };
  const bool is_varint = dtype != DType::f32 && dtype != DType::f64;  // 16-bit floats are stored as bits.
  try {
    each_field(tensor.message, [&](const Field& field) {
      const uint32_t number = field.number();
      if (number == 4 && dtype == DType::f32) *bytes += field.packed<float>();
      if (number == 10 && dtype == DType::f64) *bytes += field.packed<double>();
      if ((number == 5 || number == 7 || number == 11) && is_varint) field.each_integer(append_integer);
    });
  } catch (const protozero::exception&) {
    throw model_error("the data of {} is damaged", label(tensor));
  }
  return {std::as_bytes(std::span(*bytes)), bytes};
}

Tensor in_place_or_copied(DType dtype, const std::vector<int64_t>& shape, const Blob& data) {
  // Any byte but zero is true, while a C++ bool must be 0 or 1.
  if (dtype == DType::boolean) return in_place_or_copied(DType::u8, shape, data).converted(dtype);
  if (data.size() > 0 && reinterpret_cast<uintptr_t>(data.bytes.data()) % size_of(dtype) == 0)
    return Tensor::borrow(dtype, shape, data.bytes.data(), data.owner);
  Tensor copy(dtype, shape);
  bulk_copy(copy.data(), data.bytes);
  return copy;
}

/// From a stream of bits, the lowest first, to a byte for each element.
Tensor unpacked(DType dtype, const std::vector<int64_t>& shape, const Blob& data, int bits_each) {
  Tensor tensor(dtype, shape);
  auto next = data.bytes.begin();
  unsigned held = 0;
  int held_bits = 0;
  for (uint8_t& code : tensor.values<uint8_t>()) {
    if (held_bits < bits_each) {
      held |= std::to_integer<unsigned>(*next++) << held_bits;
      held_bits += 8;
    }
    code = held & ((1U << bits_each) - 1);
    held >>= bits_each;
    held_bits -= bits_each;
  }
  return tensor;
}

Tensor densified(const TensorProto& tensor, const Source& source, double needed) {
  require(needed <= ops::Builder::largest_tensor_bytes, "sparse {} would take {}", label(tensor),
          format_bytes(needed));
  const Tensor values = decode_tensor(tensor.sparse[0], source);
  const Tensor indices = decode_tensor(tensor.sparse[1], source).converted(DType::i64);
  Tensor dense(values.dtype(), tensor.dims);
  // Each value has either one flat index or a full set of coordinates.
  const std::vector<int64_t> extents = indices.shape().size() == 1 ? std::vector{dense.size()} : tensor.dims;
  require(indices.size() == values.size() * std::ssize(extents), "sparse {} has values {} but indices {}",
          label(tensor), describe(values), describe(indices));
  auto index = indices.values<int64_t>().begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t offset = 0;
    for (const int64_t extent : extents) {
      require(*index >= 0 && *index < extent, "sparse {} has index {} out of range", label(tensor), *index);
      offset = offset * extent + *index++;
    }
    write_element(dense, offset, read_element(values, i));
  }
  return dense;
}

}  // namespace

DType dtype_from(int64_t element_type) {
  require(element_type > 0, "an element type is missing");
  if (element_type > static_cast<int64_t>(DType::f6e3m2))
    throw unsupported("element type number {}", element_type);
  switch (element_type) {
    case 8: throw unsupported("element type string");
    case 14: throw unsupported("element type complex64");
    case 15: throw unsupported("element type complex128");
    default: return static_cast<DType>(element_type);
  }
}

DType dtype_of(const ValueInfo& info) {
  if (!info.container.empty()) throw unsupported("{} values", info.container);
  return dtype_from(info.element_type);
}

std::string_view location_of(const TensorProto& tensor) {
  const auto found = tensor.external_data.find("location");
  require(found != tensor.external_data.end() && !found->second.empty(),
          "{} is stored externally but names no file", label(tensor));
  return found->second;
}

Tensor decode_tensor(const TensorProto& tensor, const Source& source) {
  const DType dtype = dtype_from(tensor.element_type);
  const bool is_raw = tensor.is_external || (tensor.raw_data && !tensor.raw_data->empty());
  // The typed fields pack only those elements that fill a byte evenly.
  const int bits_each = bit_width_of(dtype) == 6 && !is_raw ? 8 : bit_width_of(dtype);
  const double needed = bytes_needed(tensor, bits_each);
  if (!tensor.sparse.empty()) return densified(tensor, source, needed);

  Blob data;
  if (tensor.is_external) {
    data = external_bytes(tensor, source, needed);
  } else if (is_raw) {
    data = {std::as_bytes(std::span(*tensor.raw_data)), source.model.owner};
  } else {
    data = typed_bytes(tensor, dtype);
  }
  require(static_cast<double>(data.size()) == needed, "{} is {}, which needs {:.0f} bytes, but it holds {}",
          label(tensor), describe(dtype, tensor.dims), needed, data.size());
  return bits_each < 8 ? unpacked(dtype, tensor.dims, data, bits_each)
                       : in_place_or_copied(dtype, tensor.dims, data);
}

Tensor read_tensor(const Blob& bytes) {
  try {
    return decode_tensor(parse_tensor(bytes.text()), {.model = bytes});
  } catch (const protozero::exception&) {
    throw file_error("this is not a whole ONNX tensor");
  } catch (const Error& error) {
    throw file_error("this is not a usable ONNX tensor: {}", error.what());
  }
}

}  // namespace camshaft::onnx
