// Which of a model's tensors calibration concerns.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "onnx/import.h"

namespace camshaft::calibration {

using Names = std::set<std::string, std::less<>>;

/// The values that can be given a range, in the order in which they are made: the named floats that are not
/// constant.
std::vector<Value*> activations_of(const Graph& graph);

struct Census {
  Names activations;
  Names factors;  // Those that convolutions and products multiply. Without a range, their layers stay float.
  Names inputs;   // The model's own.
  int convolutions = 0;
  int matrix_products = 0;
  bool has_quantized_weights = false;

  static Census of(onnx::Imported& model);

  /// The method for whoever names none.
  [[nodiscard]] CalibrationMethod method_for(Precision precision) const;
};

/// Whether any of the model's operators quantises, or works on what is quantised.
bool has_own_scales(const onnx::Source& source);

}  // namespace camshaft::calibration
