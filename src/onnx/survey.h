#pragma once

#include "onnx/import.h"

namespace camshaft::onnx {

/// What lowering a model reveals of its main graph.
struct Survey {
  /// An output for each that the model lists. What comes of an unsupported operator may be anything.
  flow::Interface interface;
  std::map<std::string, Tensor, std::less<>> constants;
};

/// It goes on past whatever is unsupported, and takes no two open sizes to be equal.
Survey survey(const Source& source, const Reporter& reporter,
              std::shared_ptr<const ForeignOperators> foreign);

}  // namespace camshaft::onnx
