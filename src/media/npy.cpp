#include "media/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "camshaft/media.h"
#include "media/lines.h"

namespace camshaft::media {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr size_t npy_alignment = 64;

struct NumpyType {
  DType dtype;
  std::string_view code;
  std::string_view name;
};

constexpr auto numpy_types = std::to_array<NumpyType>({
    {DType::f16, "f2", "float16"},
    {DType::f32, "f4", "float32"},
    {DType::f64, "f8", "float64"},
    {DType::i8, "i1", "int8"},
    {DType::i16, "i2", "int16"},
    {DType::i32, "i4", "int32"},
    {DType::i64, "i8", "int64"},
    {DType::u8, "u1", "uint8"},
    {DType::u16, "u2", "uint16"},
    {DType::u32, "u4", "uint32"},
    {DType::u64, "u8", "uint64"},
    {DType::boolean, "b1", "bool_"},
});

/// Removes the first `count` bytes of `rest` and returns them.
std::string_view take_header_bytes(std::string_view& rest, size_t count) {
  if (count > rest.size()) throw file_error("the .npy file is truncated: it ends inside its header");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

/// What follows `key` in the header, which is a Python dictionary.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const std::string_view value = colon == std::string_view::npos ? "" : trimmed(header.substr(colon + 1));
  if (value.empty()) throw file_error("the .npy file is damaged: its header has no {}", in_quotes(key));
  return value;
}

void parse_element_type(std::string_view value, NpyHeader& header) {
  const bool is_record = value.front() == '[';
  const std::string_view code = value.substr(1, value.find(value.front(), 1) - 1);
  const bool has_order = code.find_first_of("<>|=") == 0;
  const auto* const type = std::ranges::find(numpy_types, code.substr(has_order ? 1 : 0), &NumpyType::code);
  if (is_record || type == numpy_types.end()) {
    throw file_error("the .npy file holds {}, which no model takes",
                     is_record ? "records" : "elements of type " + in_quotes(code.substr(0, 20)))
        .hint("save a plain array of real numbers, as with numpy.save(path, array.astype(numpy.float32))");
  }
  header.dtype = type->dtype;
  header.big_endian = code.front() == '>';
}

std::vector<int64_t> parse_npy_shape(std::string_view value) {
  const size_t close = value.find(')');
  if (value.front() != '(' || close == std::string_view::npos)
    throw file_error("the .npy file is damaged: its shape is not a tuple");
  std::vector<int64_t> shape;
  for (size_t start = 1; start < close;) {
    const size_t comma = std::min(value.find(',', start), close);
    std::string_view digits = trimmed(value.substr(start, comma - start));
    start = comma + 1;
    if (digits.ends_with('L')) digits.remove_suffix(1);  // Python 2 marked long integers so.
    if (digits.empty()) continue;
    int64_t& size = shape.emplace_back();
    const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), size);
    if (fault != std::errc() || end != digits.end() || size < 0)
      throw file_error("the .npy file is damaged: {} is not a size", in_quotes(digits.substr(0, 30)));
  }
  return shape;
}

/// Removes the magic number, the version and the header's length, and gives that length.
size_t take_preamble(std::string_view& rest) {
  const auto major =
      static_cast<unsigned char>(take_header_bytes(rest, npy_magic.size() + 2)[npy_magic.size()]);
  if (major < 1 || major > 3)
    throw file_error("the .npy file has version {}, but only 1 to 3 are known", major);
  uint32_t length = 0;
  std::ranges::copy(take_header_bytes(rest, major == 1 ? 2 : 4), reinterpret_cast<char*>(&length));
  return length;
}

/// Copies elements whose first axis varies fastest.
void copy_transposed(const Tensor& stored, Tensor& tensor) {
  const std::vector<int64_t>& shape = tensor.shape();
  const size_t width = size_of(tensor.dtype());
  for (int64_t from = 0; from < tensor.size(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(tensor.data() + to * width, stored.data() + from * width, width);
  }
}

void swap_byte_order(Tensor& tensor) {
  const size_t width = size_of(tensor.dtype());
  for (size_t at = 0; at < tensor.bytes(); at += width)
    std::reverse(tensor.data() + at, tensor.data() + at + width);
}

const NumpyType& numpy_type(DType dtype) {
  return *std::ranges::find(numpy_types, npy_type(dtype), &NumpyType::dtype);
}

/// The elements where they lie, in whatever order.
Tensor stored_elements(const NpyHeader& header, std::string_view content) {
  header.check_length(content.size());
  return Tensor::borrow(header.dtype, header.shape, content.data() + header.bytes);
}

}  // namespace

size_t NpyHeader::bytes_of(std::string_view start) {
  std::string_view rest = start;
  const size_t length = take_preamble(rest);
  return start.size() - rest.size() + length;
}

NpyHeader NpyHeader::parse(std::string_view content) {
  if (!is_npy(content)) throw file_error("this is not a .npy file");
  NpyHeader header = {.bytes = bytes_of(content)};
  const size_t length = take_preamble(content);
  const std::string_view text = take_header_bytes(content, length);
  parse_element_type(header_value(text, "descr"), header);
  header.fortran_order = header_value(text, "fortran_order").starts_with("True");
  header.shape = parse_npy_shape(header_value(text, "shape"));
  return header;
}

void NpyHeader::check_length(size_t file_bytes) const {
  const size_t needed = Tensor::borrow(dtype, shape, nullptr).bytes();
  if (needed == file_bytes - bytes) return;
  throw file_error("the .npy file is {}: {} needs {} bytes, but {} follow the header",
                   needed > file_bytes - bytes ? "truncated" : "too long", describe(dtype, shape), needed,
                   file_bytes - bytes);
}

}  // namespace camshaft::media

namespace camshaft {

bool is_npy(std::string_view content) { return content.starts_with(media::npy_magic); }

Tensor decode_npy(std::string_view content) {
  const auto header = media::NpyHeader::parse(content);
  const Tensor stored = media::stored_elements(header, content);
  Tensor tensor(header.dtype, header.shape);
  if (header.fortran_order) {
    media::copy_transposed(stored, tensor);
  } else {
    std::copy_n(stored.data(), stored.bytes(), tensor.data());
  }
  if (header.big_endian) media::swap_byte_order(tensor);
  return tensor;
}

std::optional<Tensor> view_npy(std::string_view content) {
  const auto header = media::NpyHeader::parse(content);
  const Tensor stored = media::stored_elements(header, content);
  const bool is_aligned = reinterpret_cast<uintptr_t>(stored.data()) % size_of(header.dtype) == 0;
  return header.is_plain() && is_aligned ? std::optional(stored) : std::nullopt;
}

DType npy_type(DType dtype) {
  if (std::ranges::count(media::numpy_types, dtype, &media::NumpyType::dtype) > 0) return dtype;
  if (is_float(dtype)) return DType::f32;
  return dtype == DType::i4 || dtype == DType::i2 ? DType::i8 : DType::u8;
}

std::string_view numpy_name(DType dtype) { return media::numpy_type(dtype).name; }

std::string npy_header(DType dtype, std::span<const int64_t> shape) {
  const media::NumpyType& type = media::numpy_type(dtype);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 size_of(type.dtype) == 1 ? '|' : '<', type.code, join(shape, ", "),
                                 shape.size() == 1 ? "," : "");
  const size_t preamble = media::npy_magic.size() + 4;
  text.append(media::npy_alignment - 1 - (preamble + text.size()) % media::npy_alignment, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(media::npy_magic) + version_and_length + text;
}

}  // namespace camshaft
