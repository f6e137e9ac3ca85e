#include "onnx/foreign_files.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace camshaft::onnx {
namespace {

struct Format {
  size_t offset;
  std::string_view magic;
  std::string_view name;
  std::string_view advice;
};

constexpr std::string_view from_torch = "export the model to ONNX first, with torch.onnx.export";
constexpr std::string_view from_tensorflow = "convert the model to ONNX first, for example with tf2onnx";
constexpr std::string_view original = "give the ONNX model that it was made from";
constexpr std::string_view model_first = "give the model here, and data with --input";

constexpr auto formats = std::to_array<Format>({
    {0, "version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` to fetch the file itself"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", from_torch},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", from_torch},
    {0, "\x80\x04", "a Python pickle, such as a PyTorch checkpoint", from_torch},
    {8, "{\"", "a safetensors file, which holds only weights", from_torch},
    {0, "GGUF", "a GGUF file", "export the original model to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", from_tensorflow},
    {4, "TFL3", "a TensorFlow Lite model", from_tensorflow},
    {4, "ORTM", "a model in ONNX Runtime's own format", original},
    {0, "CAMSHAFT", "an engine file", "load it instead, or give its path to have it built again"},
    {4, "{\"", "a JSON header, such as Ultralytics writes, with no engine after it",
     "copy or export the file again"},
    {0, "ftrt", "a TensorRT engine", original},
    {0, "ptrt", "a TensorRT engine", original},
    {0, "\x1f\x8b", "a gzip archive", "unpack it first"},
    {257, "ustar", "a tar archive", "unpack it first"},
    {0, "\x93NUMPY", "a NumPy array", model_first},
    {0, "\x89PNG", "a PNG picture", model_first},
    {0, "\xff\xd8\xff", "a JPEG picture", model_first},
});

bool is_html(std::string_view content) {
  const std::string start = lower_case(std::string(content.substr(0, 512)));
  return start.find("<!doctype html") != std::string::npos || start.find("<html") != std::string::npos;
}

}  // namespace

Error not_a_model(std::string_view content) {
  if (content.empty()) return model_error("the file is empty").hint("download or export the model again");
  for (const Format& format : formats) {
    if (content.substr(std::min(format.offset, content.size())).starts_with(format.magic))
      return model_error("this is not an ONNX model but {}", format.name).hint(std::string(format.advice));
  }
  if (is_html(content)) {
    return model_error("this is not an ONNX model but an HTML page, probably from a failed download")
        .hint("download it again, from the link to the raw file");
  }
  return model_error("this is not an ONNX model").hint("export the model to ONNX, or download it again");
}

}  // namespace camshaft::onnx
