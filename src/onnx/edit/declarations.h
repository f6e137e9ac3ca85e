// The types that an edited model gives its inputs and outputs.
#pragma once

#include "onnx/proto.h"
#include "onnx/survey.h"

namespace camshaft::onnx {

/// Those of `inputs` that change. An axis that is given no size follows any that shares its name.
std::vector<ValueInfo> with_sizes_fixed(std::vector<ValueInfo> inputs,
                                        const std::map<std::string, ShapeRange>& shapes);

/// The declaration of output `port` with what the survey adds to it, or nothing if that is nothing.
std::optional<ValueInfo> completed_output(size_t port, const GraphProto& graph, const Survey& survey);

}  // namespace camshaft::onnx
