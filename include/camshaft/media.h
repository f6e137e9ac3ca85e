// Pictures, NumPy's arrays and text, as people save them. Each function takes a file's content.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "camshaft/preprocessing.h"
#include "camshaft/tensor.h"

#pragma GCC visibility push(default)
namespace camshaft {

struct Port;

/// Whether it begins as a JPEG or a PNG does.
bool is_picture(std::string_view content);
/// The picture as `input` takes it, upright and without transparency. An open height or width follows the
/// picture's, and the picture repeats over a fixed batch.
Tensor decode_picture(std::string_view content, const Port& input, const Preprocessing& how = {});
/// The same at its own size, as u8[height,width,3].
Tensor decode_rgb(std::string_view content);
/// The content of a PNG file for u8[height,width,3].
std::string encode_png(const Tensor& pixels);

bool is_npy(std::string_view content);
/// Reads versions 1 to 3, in either byte order and either axis order.
Tensor decode_npy(std::string_view content);
/// The same without a copy, if the elements lie in `content` as a tensor holds them.
std::optional<Tensor> view_npy(std::string_view content);

/// The type that stands for `dtype` in a .npy file. Where NumPy lacks it, f32, i8 or u8 holds it exactly.
DType npy_type(DType dtype);
/// NumPy's name for `npy_type(dtype)`, such as "float32".
std::string_view numpy_name(DType dtype);
/// What comes before the elements in a .npy file. They follow as `npy_type(dtype)`.
std::string npy_header(DType dtype, std::span<const int64_t> shape);

/// Text in UTF-8, UTF-16 or Windows-1252, as UTF-8 without a byte-order mark. Nothing if it is none of them.
std::optional<std::string> decode_text(std::string_view content);

}  // namespace camshaft
#pragma GCC visibility pop
