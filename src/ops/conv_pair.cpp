#include "ops/conv_pair.h"

namespace camshaft::ops {

TensorType ConvPair::infer(std::span<const TensorType> inputs) const {
  const TensorType between =
      pointwise.infer(std::array{inputs[0], inputs[pointwise_weights], inputs[pointwise_bias]});
  return depthwise.infer(std::array{between, inputs[1], inputs[2]});
}

void ConvPair::reference(const Evaluation& call) const {
  std::vector<int64_t> shape = call.inputs[0].shape();
  shape[1] = call.outputs[0].shape()[1];
  Tensor between(DType::f16, shape);
  if (between.size() > 0) {
    const std::array inputs = {call.inputs[0], call.inputs[pointwise_weights], call.inputs[pointwise_bias]};
    pointwise.reference({inputs, {&between, 1}, call.sizes});
  }
  const std::array inputs = {between, call.inputs[1], call.inputs[2]};
  depthwise.reference({inputs, call.outputs, call.sizes});
}

}  // namespace camshaft::ops
