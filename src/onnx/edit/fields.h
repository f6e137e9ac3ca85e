// Field numbers of onnx.proto.
#pragma once

#include <cstdint>

namespace camshaft::onnx {

enum ModelField : uint8_t { ir_version_field = 1, graph_field = 7 };
enum GraphField : uint8_t {
  node_field = 1,
  initializer_field = 5,
  input_field = 11,
  output_field = 12,
  value_info_field = 13,
  sparse_initializer_field = 15,
};
enum NodeField : uint8_t {
  node_input_field = 1,
  node_output_field = 2,
  node_name_field = 3,
  op_type_field = 4,
  attribute_field = 5,
};
enum AttributeField : uint8_t { attribute_graph_field = 6, attribute_graphs_field = 11 };
enum TensorField : uint8_t { tensor_name_field = 8 };
enum SparseTensorField : uint8_t { sparse_values_field = 1 };
enum ValueInfoField : uint8_t { value_name_field = 1, value_type_field = 2 };

}  // namespace camshaft::onnx
