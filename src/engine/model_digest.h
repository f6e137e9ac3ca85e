#pragma once

#include "base/hash.h"
#include "onnx/source.h"

namespace camshaft::engine {

/// Stands for a model and its external weights. Calibration caches record it.
inline std::string model_digest(const onnx::Source& source) {
  std::string parts = digest_of(source.model.bytes).str();
  for (const onnx::ExternalFile& file : source.external_files) parts += digest_of(file.content.bytes).str();
  return digest_of(parts).str();
}

}  // namespace camshaft::engine
