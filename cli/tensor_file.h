// One file as one of the model's inputs.
#pragma once

#include <filesystem>
#include <string_view>

#include "camshaft/engine.h"

namespace camshaft::cli {

struct InputFile {
  Datum datum;
  bool was_picture = false;
};

/// The bytes as they are, whatever they look like. One open size is worked out from their length.
Tensor decode_raw(std::string_view content, const Port& input);

/// Reads a .npy file, an ONNX tensor, a picture or raw bytes, and refuses what `input` does not take. A
/// sequence or an optional is ONNX's encoding of one, or else any of those files as its one tensor.
InputFile read_input_file(const std::filesystem::path& path, const Port& input,
                          const Preprocessing& how = {});

/// Reads what is expected of `output`: a .npy file, or ONNX's encoding.
Datum read_output_file(const std::filesystem::path& path, const Port& output);

}  // namespace camshaft::cli
