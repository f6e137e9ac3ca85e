#include "tensor_file.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "camshaft/media.h"
#include "camshaft/npy_file.h"
#include "files.h"
#include "text.h"

namespace camshaft::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

struct ForeignFormat {
  size_t offset;
  std::string_view magic;
  std::string_view name;
};

/// What people are likely to offer, and must not pass for raw bytes.
constexpr auto foreign_formats = std::to_array<ForeignFormat>({
    {0, "PK\3\4", "a zip archive, as .npz and .pt files are"},
    {0, "GIF87a", "a GIF picture"},
    {0, "GIF89a", "a GIF picture"},
    {0, "II*\0\x08\0"sv, "a TIFF picture"},
    {0, "MM\0*\0\0"sv, "a TIFF picture"},
    {8, "WEBP", "a WebP picture"},
    {4, "ftyp", "a video, or a HEIC or AVIF picture"},
    {0, "version https://git-lfs", "a Git LFS pointer: run `git lfs pull`"},
});

/// A file so named is never raw bytes.
constexpr auto structured_extensions = std::to_array<std::string_view>(
    {".npy", ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".csv", ".json", ".txt"});

constexpr std::string_view accepted_formats = "inputs are .npy, ONNX .pb, JPEG or PNG files, or raw bytes";

std::string extension_of(const fs::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

void refuse_foreign(std::string_view content, const std::string& extension) {
  for (const ForeignFormat& format : foreign_formats) {
    if (content.size() > format.offset && content.substr(format.offset).starts_with(format.magic))
      throw bad_file("this is {}", format.name).hint(std::string(accepted_formats));
  }
  if (std::ranges::count(structured_extensions, extension) == 0) return;
  if (content.empty()) throw bad_file("the file is empty");
  throw bad_file("this {} file holds neither a NumPy array nor a JPEG or PNG picture", extension)
      .hint(fmt::format("{}; if it is raw bytes, name it .raw", accepted_formats));
}

/// A `TensorProto` has no magic number, so a file that is not named .pb counts as one if it parses as one.
std::optional<Tensor> as_onnx_tensor(const fs::path& path, std::string_view content) {
  if (extension_of(path) == ".pb") return read_onnx_tensor(path);
  constexpr std::string_view first_field_keys = "\x08\x0a\x10";  // dims, packed dims, data_type.
  if (content.empty() || first_field_keys.find(content.front()) == std::string_view::npos)
    return std::nullopt;
  if (!fs::is_regular_file(path)) return std::nullopt;  // A pipe cannot be read twice.
  try {
    return read_onnx_tensor(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The input's shape, with an open size worked out from the file's length.
std::vector<int64_t> raw_shape(size_t bytes, const Port& input) {
  const auto misfit = [&](const std::string& need) {
    return bad_argument("these are {} raw bytes, but input {} takes {}, {}", bytes, in_quotes(input.name),
                        printable(describe(input)), need);
  };
  std::vector<int64_t> shape;
  shape.reserve(input.axes.size());
  for (const Axis& axis : input.axes) shape.push_back(axis.size);
  if (std::ranges::count(shape, -1) > 1)
    throw misfit("and a length cannot settle several open sizes").hint("give the sizes with --shape");

  const auto open = std::ranges::find(shape, -1);
  const bool has_open = open != shape.end();
  if (has_open) *open = 1;
  const size_t unit = Tensor::borrow(input.dtype, shape, nullptr).bytes();
  if (has_open && unit > 0 ? bytes % unit != 0 : bytes != unit)
    throw misfit(fmt::format("which needs {}{} bytes", has_open ? "a multiple of " : "", unit))
        .hint(std::string(accepted_formats));
  if (has_open && unit > 0) *open = static_cast<int64_t>(bytes / unit);
  return shape;
}

bool shape_fits(const std::vector<int64_t>& shape, const Port& input) {
  return !input.has_rank || std::ranges::equal(shape, input.axes, [](int64_t size, const Axis& axis) {
    return axis.size < 0 || axis.size == size;
  });
}

/// The NumPy expression that would make `tensor` fit, if a usual one does.
std::optional<std::string> numpy_remedy(const Tensor& tensor, const Port& input) {
  const std::string cast = tensor.dtype() == input.dtype || tensor.dtype() == npy_type(input.dtype)
                               ? ""
                               : fmt::format(".astype(numpy.{})", numpy_name(input.dtype));
  std::vector<int64_t> shape = tensor.shape();
  std::string array = "array";
  if (shape.size() + 1 == input.axes.size()) {
    shape.insert(shape.begin(), 1);
    array += "[None]";
  }
  if (shape_fits(shape, input)) return array + cast;
  if (shape.size() != 4) return std::nullopt;
  if (shape_fits({shape[0], shape[3], shape[1], shape[2]}, input))
    return array + ".transpose(0, 3, 1, 2)" + cast;
  if (shape_fits({shape[0], shape[2], shape[3], shape[1]}, input))
    return array + ".transpose(0, 2, 3, 1)" + cast;
  return std::nullopt;
}

void require_fit(const Tensor& tensor, const Port& input) {
  if (tensor.dtype() == input.dtype && shape_fits(tensor.shape(), input)) return;
  Error error = bad_argument("this holds {}, but input {} takes {}", describe(tensor), in_quotes(input.name),
                             printable(describe(input)));
  if (const auto remedy = numpy_remedy(tensor, input)) error.hint(fmt::format("save {} instead", *remedy));
  throw std::move(error);
}

/// `tensor` as `dtype` if its own type stands for that in .npy files, and else as it is.
Tensor stored_as(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == npy_type(dtype) ? tensor.converted(dtype) : tensor;
}

Datum as_input(const Tensor& tensor, const Port& input) {
  require_fit(tensor, input);
  return input.is_sequence ? Datum(Sequence{tensor}) : Datum(tensor);
}

}  // namespace

Tensor decode_raw(std::string_view content, const Port& input) {
  Tensor tensor(input.dtype, raw_shape(content.size(), input));
  content.copy(reinterpret_cast<char*>(tensor.data()), content.size());
  if (input.dtype == DType::boolean) {
    for (uint8_t& value : tensor.values<uint8_t>()) value = value == 0 ? 0 : 1;
  }
  return tensor;
}

InputFile read_input_file(const fs::path& path, const Port& input, const Preprocessing& how) {
  if (is_regular_npy(path)) {
    const Tensor tensor = stored_as(map_npy(path), input.dtype);
    return {at_place(printable(path.string()), [&] { return as_input(tensor, input); })};
  }
  const std::string content = read_file(path);
  if ((input.is_sequence || input.is_optional) && extension_of(path) == ".pb")
    return {read_onnx_datum(path, input)};
  const std::optional<Tensor> onnx_tensor =
      is_npy(content) || is_picture(content) ? std::nullopt : as_onnx_tensor(path, content);
  const auto decode = [&] {
    if (onnx_tensor) return *onnx_tensor;
    if (is_npy(content)) return stored_as(decode_npy(content), input.dtype);
    if (!input.has_rank) {
      throw bad_argument("this file has no shape of its own, and input {} declares none",
                         in_quotes(input.name))
          .hint("give one with --shape, or give a .npy file");
    }
    if (is_picture(content)) return decode_picture(content, input, how);
    refuse_foreign(content, extension_of(path));
    return decode_raw(content, input);
  };
  return {at_place(printable(path.string()), [&] { return as_input(decode(), input); }), is_picture(content)};
}

Datum read_output_file(const fs::path& path, const Port& output) {
  if (is_regular_npy(path)) return stored_as(map_npy(path), output.dtype);
  Datum datum = read_onnx_datum(path, output);
  if (auto* tensor = std::get_if<Tensor>(&datum)) *tensor = stored_as(*tensor, output.dtype);
  return datum;
}

}  // namespace camshaft::cli
