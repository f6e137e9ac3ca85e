// Puts a branch in the place of its If. The other one may not even be valid for the sizes that rule it out.
#pragma once

#include <map>

#include "onnx/proto.h"
#include "onnx/source.h"
#include "onnx/survey.h"

namespace camshaft::onnx {

/// By the number of a node in the main graph.
using Conditions = std::map<size_t, bool>;

bool is_if(const NodeProto& node);
/// Those that are constants.
Conditions known_conditions(const GraphProto& graph, const Survey& survey);
/// A branch's nodes and tensors keep their names, unless the model has others by those names.
Source with_branches_taken(const Source& source, const Conditions& conditions);

}  // namespace camshaft::onnx
