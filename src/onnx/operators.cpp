#include "onnx/operators.h"

#include <map>

namespace camshaft::onnx {

OperatorTable activation_operators();
OperatorTable arithmetic_operators();
OperatorTable attention_operators();
OperatorTable cast_operators();
OperatorTable constant_operators();
OperatorTable control_operators();
OperatorTable convolution_operators();
OperatorTable flex_attention_operators();
OperatorTable gguf_operators();
OperatorTable indexing_operators();
OperatorTable linear_attention_operators();
OperatorTable loss_operators();
OperatorTable mixer_operators();
OperatorTable microsoft_group_query_operators();
OperatorTable microsoft_layer_operators();
OperatorTable microsoft_multi_head_operators();
OperatorTable microsoft_product_operators();
OperatorTable microsoft_qlinear_operators();
OperatorTable microsoft_quantized_operators();
OperatorTable model_optimizer_operators();
OperatorTable normalization_operators();
OperatorTable packing_operators();
OperatorTable pooling_operators();
OperatorTable product_operators();
OperatorTable quantization_operators();
OperatorTable random_operators();
OperatorTable recurrent_operators();
OperatorTable reduction_operators();
OperatorTable region_operators();
OperatorTable region_plugins();
OperatorTable removed_operators();
OperatorTable reshaping_operators();
OperatorTable resize_operators();
OperatorTable roi_pool_operators();
OperatorTable sampling_operators();
OperatorTable scatter_operators();
OperatorTable selection_operators();
OperatorTable sequence_operators();
OperatorTable signal_operators();
OperatorTable suppression_operators();
OperatorTable suppression_plugins();

std::span<const Family> families() {
  static const std::vector<Family> all = {
      {"Convolution", convolution_operators()},
      {"Products", product_operators()},
      {"Pooling", pooling_operators()},
      {"Pooling", roi_pool_operators()},
      {"Normalisation", normalization_operators()},
      {"Activations", activation_operators()},
      {"Arithmetic and logic", arithmetic_operators()},
      {"Arithmetic and logic", cast_operators()},
      {"Reductions", reduction_operators()},
      {"Reshaping", reshaping_operators()},
      {"Indexing", indexing_operators()},
      {"Indexing", scatter_operators()},
      {"Selection", selection_operators()},
      {"Detection", suppression_operators()},
      {"Detection", region_operators()},
      {"Resampling", resize_operators()},
      {"Resampling", sampling_operators()},
      {"Attention", attention_operators()},
      {"Attention", mixer_operators()},
      {"Attention", linear_attention_operators()},
      {"Attention", flex_attention_operators(), "ai.onnx.preview"},
      {"Recurrent layers", recurrent_operators()},
      {"Quantisation", quantization_operators()},
      {"Quantisation", packing_operators()},
      {"Quantisation", gguf_operators()},
      {"Signals", signal_operators()},
      {"Losses", loss_operators()},
      {"Constants", constant_operators()},
      {"Random numbers", random_operators()},
      {"Control flow", control_operators()},
      {"Sequences and optionals", sequence_operators()},
      {"Removed from ONNX", removed_operators()},
      {"ONNX Runtime's", microsoft_layer_operators(), "com.microsoft"},
      {"ONNX Runtime's", microsoft_product_operators(), "com.microsoft"},
      {"ONNX Runtime's", microsoft_multi_head_operators(), "com.microsoft"},
      {"ONNX Runtime's", microsoft_group_query_operators(), "com.microsoft"},
      {"ONNX Runtime's", microsoft_quantized_operators(), "com.microsoft"},
      {"ONNX Runtime's", microsoft_qlinear_operators(), "com.microsoft"},
      {"NVIDIA ModelOpt's", model_optimizer_operators(), "trt"},
      {"TensorRT's plugins", suppression_plugins(), any_domain},
      {"TensorRT's plugins", region_plugins(), any_domain},
  };
  return all;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  static const auto rows = [] {
    std::map<std::pair<std::string_view, std::string_view>, const Operator*> all;
    for (const Family& family : families()) {
      for (const Operator& row : family.operators) {
        const bool is_new = all.emplace(std::pair(family.domain, row.name), &row).second;
        ensure(is_new, "two families have the operator {}", row.name);
      }
    }
    return all;
  }();
  auto found = rows.find({domain, name});
  if (found == rows.end()) found = rows.find({any_domain, name});
  return found != rows.end() ? found->second : nullptr;
}

}  // namespace camshaft::onnx
