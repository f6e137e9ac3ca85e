#include "exports.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace camshaft::camexec {
namespace {

using Json = nlohmann::ordered_json;

/// Pure ASCII on one line.
std::string compact(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

/// A record to a line, as trtexec writes them.
std::string array_of(const std::vector<std::string>& records) {
  return fmt::format("[\n  {}\n]", fmt::join(records, "\n, "));
}

/// "FP16" for "f16", and "Int8" for "i8".
std::string type_in_prose(const std::string& type) {
  switch (type.at(0)) {
    case 'f': return "FP" + type.substr(1);
    case 'i': return "Int" + type.substr(1);
    case 'u': return "UInt" + type.substr(1);
    default: return type == "bool" ? "Bool" : "BF16";
  }
}

Json tensor_json(const LayerTensor& tensor) {
  return {{"Name", tensor.name},
          {"Location", "Device"},
          {"Dimensions", tensor.shape},
          {"Format/Datatype", type_in_prose(tensor.type)}};
}

Json layer_json(const Layer& layer) {
  Json inputs = Json::array();
  for (const LayerTensor& input : layer.inputs) inputs.push_back(tensor_json(input));
  std::vector<std::string> origins;
  for (const std::string& node : layer.step->nodes) origins.push_back("[ONNX Layer: " + node + "]");
  return {{"Name", layer.name},
          {"LayerType", layer.step->operation},
          {"Inputs", inputs},
          {"Outputs", Json::array({tensor_json(layer.output)})},
          {"Precision", layer.step->precision},
          {"TacticName", layer.step->tactic},
          {"TacticValue", layer.step->variant},
          {"Metadata", fmt::format("{}", fmt::join(origins, "\x1e"))}};
}

}  // namespace

// This and the next may hold millions of numbers, which are printed with no tree in between.
std::string times_json(const Trace& trace) {
  std::vector<std::string> records;
  for (const Query& query : trace.queries) {
    const auto& [enqueue, upload, compute, download] = query;
    records.push_back(fmt::format(
        R"({{"startEnqMs":{},"endEnqMs":{},"startH2dMs":{},"endH2dMs":{},"startComputeMs":{},"endComputeMs":{},)"
        R"("startD2hMs":{},"endD2hMs":{},"h2dMs":{:g},"computeMs":{:g},"d2hMs":{:g},"latencyMs":{:g}}})",
        enqueue.start, enqueue.end, upload.start, upload.end, compute.start, compute.end, download.start,
        download.end, upload.ms(), compute.ms(), download.ms(), query.latency()));
  }
  return array_of(records) + '\n';
}

std::string outputs_json(std::span<const NamedTensor> outputs) {
  std::vector<std::string> records;
  for (const auto& [name, tensor] : outputs) {
    records.push_back(fmt::format(R"({{"name":{},"dimensions":"{}","values":[{}]}})", compact(name),
                                  fmt::join(tensor.shape(), "x"), values_as_text(tensor, ",")));
  }
  return array_of(records) + '\n';
}

std::string profile_json(const LayerProfile& profile) {
  std::vector<std::string> records = {compact({{"count", profile.count}})};
  for (const auto& [name, times, percentage] : profile.layers) {
    records.push_back(compact({{"name", name},
                               {"timeMs", times.total()},
                               {"averageMs", times.mean()},
                               {"medianMs", times.median()},
                               {"percentage", percentage}}));
  }
  return array_of(records) + '\n';
}

std::string layers_json(const Engine& engine, bool is_detailed) {
  std::vector<std::string> layers;
  for (const Layer& layer : layers_of(engine))
    layers.push_back(compact(is_detailed ? layer_json(layer) : Json(layer.name)));
  std::vector<std::string> bindings;
  for (const Port& port : engine.inputs()) bindings.push_back(compact(port.name));
  for (const Port& port : engine.outputs()) bindings.push_back(compact(port.name));
  return fmt::format("{{\"Layers\": {},\n\"Bindings\": {}}}\n", array_of(layers), array_of(bindings));
}

}  // namespace camshaft::camexec
