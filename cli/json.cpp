#include "json.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "camshaft/memory.h"
#include "profile.h"
#include "text.h"

namespace camshaft::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Pure ASCII, so that no name in a model can drive a terminal or break a parser.
std::string json_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + '\n';
}

void print_json(const Json& json) { fmt::print("{}", json_text(json)); }

Json number_or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }

Json target_json(const Engine& engine) {
  return {{"device", engine.device()},
          {"device_name", engine.device_name()},
          {"precision", name_of(engine.precision())}};
}

Json ports_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape = Json::array();
    for (const Axis& axis : port.axes) shape.push_back(axis.size < 0 ? Json(axis.name) : Json(axis.size));
    list.push_back({{"name", port.name},
                    {"dtype", name_of(port.dtype)},
                    {"shape", port.has_rank ? shape : Json()},
                    {"usual_shape", port.has_rank ? Json(port.usual_shape()) : Json()},
                    {"sequence", port.is_sequence},
                    {"optional", port.is_optional},
                    {"measured", port.is_measured}});
  }
  return list;
}

/// For a sequence, a list of shapes.
Json shape_json(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return tensor->shape();
  const auto* sequence = std::get_if<Sequence>(&datum);
  if (sequence == nullptr) return {};
  Json shapes = Json::array();
  for (const Tensor& member : *sequence) shapes.push_back(member.shape());
  return shapes;
}

Json steps_json(const Engine& engine, const std::vector<double>& step_ms) {
  Json list = Json::array();
  for (const StepInfo& step : engine.steps()) {
    Json passed_over = Json::array();
    for (const auto& [tactic, reason] : step.passed_over)
      passed_over.push_back({{"tactic", tactic}, {"reason", reason}});
    list.push_back({{"nodes", step.nodes},
                    {"operation", step.operation},
                    {"output", step.output},
                    {"tactic", step.tactic},
                    {"variant", step.variant},
                    {"precision", step.precision},
                    {"note", step.note},
                    {"ms", step_ms.empty() ? Json() : Json(step_ms[list.size()])},
                    {"tuned_ms", number_or_null(step.tuned_ms)},
                    {"passed_over", passed_over}});
  }
  return list;
}

Json costed_steps_json(const Engine& engine, const Roofline& roofline) {
  Json list = steps_json(engine, {});
  for (size_t k = 0; k < list.size(); ++k) {
    const StepCost& cost = roofline.steps[k];
    const Rates rates(cost);
    list[k].update({{"ms", cost.ms},
                    {"flop", number_or_null(cost.flop)},
                    {"bytes", number_or_null(cost.bytes)},
                    {"tflop_per_second", number_or_null(rates.tflop_per_second)},
                    {"gb_per_second", number_or_null(rates.gb_per_second)},
                    {"floor_ms", number_or_null(cost.floor_ms)},
                    {"over_floor", number_or_null(rates.over_floor)}});
  }
  return list;
}

Json peaks_json(const Peaks& peaks) {
  return {{"flop_per_second", peaks.flop_per_second},
          {"bytes_per_second", peaks.bytes_per_second > 0 ? Json(peaks.bytes_per_second) : Json()}};
}

Json memory_json(const MemoryReport& memory) {
  Json live = Json::array();
  for (const auto& [node, type, bytes] : memory.live_at_peak)
    live.push_back({{"node", node}, {"type", type}, {"bytes", bytes}});
  Json tiling = Json::array();
  for (const auto& [nodes, split, tiles, streamed] : memory.tiling)
    tiling.push_back({{"nodes", nodes}, {"split", split}, {"tiles", tiles}, {"streamed", streamed}});
  return {{"budget", memory.budget > 0 ? Json(memory.budget) : Json()},
          {"budget_was_given", memory.budget_was_given},
          {"total", memory.total()},
          {"weights", memory.weights},
          {"activations", memory.activations},
          {"workspace", memory.workspace},
          {"staging", memory.staging},
          {"overhead", memory.overhead},
          {"peak_live", memory.peak_live},
          {"peak_step", memory.peak_step ? Json(*memory.peak_step) : Json()},
          {"live_at_peak", live},
          {"tiling", tiling}};
}

Json engine_json(const Engine& engine) {
  Json json = target_json(engine);
  json["inputs"] = ports_json(engine.inputs());
  json["outputs"] = ports_json(engine.outputs());
  json["weight_bytes"] = engine.weight_bytes();
  json["activation_bytes"] = engine.activation_bytes();
  json["memory"] = memory_json(engine.memory());
  json["metadata"] = engine.metadata();
  return json;
}

Json sources_json(const Sources& sources) { return {{"steps", sources.steps}, {"inputs", sources.inputs}}; }

Json dataflow_json(const Dataflow& dataflow) {
  Json steps = Json::array();
  for (const StepFlow& step : dataflow.steps) {
    steps.push_back({{"sources", sources_json(step.sources)},
                     {"live_bytes", step.live_bytes},
                     {"allocation", step.allocation ? Json(*step.allocation) : Json()},
                     {"is_read_by_host", step.is_read_by_host}});
  }
  Json outputs = Json::array();
  for (const Sources& sources : dataflow.outputs) outputs.push_back(sources_json(sources));
  Json allocations = Json::array();
  for (const auto& [bytes, first, last] : dataflow.allocations)
    allocations.push_back({{"bytes", bytes}, {"first_step", first}, {"last_step", last}});
  Json groups = Json::array();
  for (const auto& [kind, detail, first, last] : dataflow.groups)
    groups.push_back({{"kind", kind}, {"detail", detail}, {"first_step", first}, {"last_step", last}});
  return {{"steps", steps}, {"outputs", outputs}, {"allocations", allocations}, {"groups", groups}};
}

Json suspect_json(const Suspect& suspect) {
  const StepInfo& step = suspect.step;
  return {{"kind", kind_name(suspect.kind)},
          {"step", suspect.number ? Json(*suspect.number) : Json()},
          {"nodes", step.nodes},
          {"operation", step.operation},
          {"output", step.output},
          {"tactic", step.tactic},
          {"precision", step.precision},
          {"tensor", suspect.tensor},
          {"finding", suspect.finding}};
}

Json diagnosis_json(const Investigation& investigation) {
  const auto& [suspect, cure, notes, step_errors] = investigation.diagnosis;
  if (!suspect && notes.empty()) return {};
  Json errors = Json::array();
  for (const std::optional<double>& error : step_errors) errors.push_back(number_or_null(error));
  return {{"against", investigation.against},
          {"suspect", suspect ? suspect_json(*suspect) : Json()},
          {"cure", cure ? Json{{"options", words_for(cure->options)}, {"error", cure->error}} : Json()},
          {"notes", notes},
          {"step_errors", errors}};
}

Json reduced_json(const Investigation& investigation) {
  const std::optional<Reduced>& reduced = investigation.reduced;
  if (!reduced) return {};
  return {{"model", investigation.reduced_model.string()},
          {"data", reduced_data_folder(investigation.reduced_model).string()},
          {"nodes", reduced->nodes},
          {"nodes_before", reduced->nodes_before},
          {"builds", reduced->builds},
          {"stopped", reduced->was_stopped},
          {"fault", reduced->fault},
          {"command", investigation.repeat}};
}

}  // namespace

void print_bench_json(const Model& model, const Timing& timing, const Roofline& roofline) {
  Json json = {{"median_ms", timing.median_ms},
               {"least_ms", timing.least_ms},
               {"most_ms", timing.most_ms},
               {"runs", timing.runs}};
  json.update(target_json(model.engine));
  json[model.was_loaded ? "load_seconds" : "build_seconds"] = model.seconds;
  json["inputs"] = Json::object();
  for (const auto& [name, datum] : model.inputs) json["inputs"][name] = shape_json(datum);
  if (!roofline.steps.empty()) {
    json["peaks"] = peaks_json(roofline.peaks);
    json["steps"] = costed_steps_json(model.engine, roofline);
  }
  print_json(json);
}

void print_inspect_json(const Engine& engine, const std::vector<double>& step_ms) {
  Json json = engine_json(engine);
  json["steps"] = steps_json(engine, step_ms);
  print_json(json);
}

void print_check_json(const Engine& engine, const std::vector<Comparison>& comparisons,
                      const Investigation& investigation) {
  Json json = {{"passed", failure_count(comparisons) == 0}};
  json.update(target_json(engine));
  json["outputs"] = Json::array();
  for (const Comparison& comparison : comparisons) {
    json["outputs"].push_back({{"name", comparison.output},
                               {"against", comparison.against},
                               {"passed", comparison.passed()},
                               {"error", comparison.error},
                               {"largest_difference", comparison.largest_difference},
                               {"tolerance", comparison.tolerance},
                               {"fault", comparison.passed() ? Json() : Json(comparison.fault)}});
  }
  json["diagnosis"] = diagnosis_json(investigation);
  json["reduced"] = reduced_json(investigation);
  print_json(json);
}

std::string page_json(std::string_view model, const Engine& engine, const Roofline& roofline,
                      const std::optional<Dataflow>& dataflow, const std::vector<std::string>& notices) {
  Json json = engine_json(engine);
  json["model"] = model;
  json["version"] = version();
  json["notices"] = notices;
  json["peaks"] = peaks_json(roofline.peaks);
  json["steps"] = roofline.steps.empty() ? steps_json(engine, {}) : costed_steps_json(engine, roofline);
  json["dataflow"] = dataflow ? dataflow_json(*dataflow) : Json();
  constexpr int on_one_line = -1;
  return json_text(json, on_one_line);
}

std::string chrome_trace(const Engine& engine, const Roofline& roofline) {
  Json events = Json::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", describe_target(engine)}}}});
  Json steps = costed_steps_json(engine, roofline);
  double now_us = 0;
  for (size_t k = 0; k < steps.size(); ++k) {
    const StepInfo& step = engine.steps()[k];
    const double us = 1000 * roofline.steps[k].ms;
    steps[k].erase("passed_over");
    steps[k]["step"] = k;
    events.push_back({{"name", step.nodes.empty() ? step.operation : name_briefly(step.nodes)},
                      {"cat", step.operation},
                      {"ph", "X"},
                      {"ts", now_us},
                      {"dur", us},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", steps[k]}});
    now_us += us;
  }
  return json_text({{"traceEvents", events}, {"displayTimeUnit", "ns"}});
}

}  // namespace camshaft::cli
