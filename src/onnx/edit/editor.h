// Makes one ONNX model of another by saying where its main graph begins and ends.
#pragma once

#include <map>
#include <vector>

#include "camshaft/tensor.h"
#include "onnx/proto.h"
#include "onnx/source.h"

namespace camshaft::onnx {

/// A `ValueInfo` with no element type stands for whatever the model declares of that tensor, if anything.
struct Edits {
  /// Tensors that the caller gives from now on, and other types for the inputs that there are.
  std::vector<ValueInfo> inputs;
  /// In place of the model's own, unless it is empty.
  std::vector<ValueInfo> outputs;
  /// Other types for tensors that the model's `value_info` describes.
  std::vector<ValueInfo> descriptions;
  /// Tensors that become initializers. If there are any, no input overrides an initializer any longer.
  std::map<std::string_view, Tensor> constants;
  bool drops_unread_inputs = false;
  /// Gives nameless nodes the names that Camshaft knows them by, which would change with their positions.
  bool names_nodes = false;
};

/// Those in the main graph's `value_info`.
std::vector<std::string_view> described_tensors(const Source& source);

/// Of the main graph's nodes and initializers, only those are left that the outputs depend on, in an order in
/// which they can run. Large constants become external files, which `write_model` gives a place.
Source edited(const Source& source, const Edits& edits);

}  // namespace camshaft::onnx
