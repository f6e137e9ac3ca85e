// The names by which options speak of a model's layers.
#pragma once

#include <set>
#include <span>
#include <string>

#include "onnx/import.h"

namespace camshaft::engine {

/// Of the ONNX nodes that compute something at run time.
struct NodeNames {
  std::set<std::string> all;
  std::set<std::string> products;
  bool is_complete = true;  // Otherwise some part of the model is lowered only when it runs.

  static NodeNames of(onnx::Imported& model);

  /// Throws if a pattern matches no node, and suggests names. It only warns if one may yet turn up.
  void check(std::span<const LayerPrecision> overrides, const Reporter& reporter) const;
};

}  // namespace camshaft::engine
