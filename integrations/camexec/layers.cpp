#include "layers.h"

#include <algorithm>
#include <charconv>

#include "camshaft/dataflow.h"
#include "cli/text.h"
#include "log.h"

namespace camshaft::camexec {
namespace {

/// Each pass already repeats a step until its time is steady.
constexpr int64_t most_profile_passes = 10;

std::vector<std::string> layer_names(const Engine& engine) {
  std::vector<std::string> names;
  std::map<std::string, int> uses;
  for (const StepInfo& step : engine.steps()) {
    const std::string name =
        step.nodes.empty() ? step.operation : fmt::to_string(fmt::join(step.nodes, " + "));
    const int use = ++uses[name];
    names.push_back(use == 1 ? name : fmt::format("{} ({})", name, use));
  }
  return names;
}

/// From a type such as "f16[batch,64,min(a,b)]".
LayerTensor tensor_of_type(std::string name, std::string_view type) {
  const size_t bracket = type.find('[');
  LayerTensor tensor = {.name = std::move(name), .type = std::string(type.substr(0, bracket))};
  int depth = 0;
  for (size_t begin = bracket + 1, end = begin; end < type.size(); ++end) {
    depth += static_cast<int>(type[end] == '(') - static_cast<int>(type[end] == ')');
    if (depth > 0 || (type[end] != ',' && type[end] != ']') || end == begin) continue;
    int64_t size = 0;
    const bool is_number = std::from_chars(&type[begin], &type[end], size).ptr == &type[end];
    tensor.shape.push_back(is_number ? size : -1);
    begin = end + 1;
  }
  return tensor;
}

void connect(std::vector<Layer>& layers, const Dataflow& flow, const Engine& engine) {
  for (size_t k = 0; k < flow.outputs.size(); ++k) {
    if (flow.outputs[k].steps.size() == 1)
      layers[flow.outputs[k].steps[0]].output.name = engine.outputs()[k].name;
  }
  for (size_t k = 0; k < layers.size(); ++k) {
    for (const size_t input : flow.steps[k].sources.inputs) {
      const Port& port = engine.inputs()[input];
      LayerTensor& tensor =
          layers[k].inputs.emplace_back(port.name, Shape(), std::string(name_of(port.dtype)));
      for (const Axis& axis : port.axes) tensor.shape.push_back(axis.size);
    }
    for (const size_t step : flow.steps[k].sources.steps) layers[k].inputs.push_back(layers[step].output);
  }
}

}  // namespace

std::vector<Layer> layers_of(const Engine& engine) {
  std::vector<Layer> layers;
  for (const std::string& name : layer_names(engine)) {
    const StepInfo& step = engine.steps()[layers.size()];
    layers.push_back({name, &step, {}, tensor_of_type(name + "_output", step.output)});
  }
  if (const std::optional<Dataflow> flow = dataflow_of(engine)) connect(layers, *flow, engine);
  return layers;
}

LayerProfile profile_layers(const Engine& engine, const Data& inputs, const Settings& settings) {
  LayerProfile profile = {.count = std::clamp<int64_t>(settings.iterations, 1, most_profile_passes)};
  std::vector<std::vector<double>> times(engine.steps().size());
  double total = 0;
  Context context = engine.create_context();
  for (int64_t pass = 0; pass < profile.count; ++pass) {
    const std::vector<double> step_ms = context.profile_data(inputs);
    for (size_t k = 0; k < step_ms.size(); ++k) total += times.at(k).emplace_back(step_ms[k]);
  }
  for (const std::string& name : layer_names(engine)) {
    std::vector<double>& own = times[profile.layers.size()];
    own.resize(profile.count);
    const Statistics statistics(std::move(own));
    profile.layers.push_back({name, statistics, total > 0 ? 100 * statistics.total() / total : 0});
  }
  return profile;
}

void print_layer_profile(const LayerProfile& profile) {
  const auto print_row = [](double total, double mean, double median, double share, std::string_view name) {
    info("{:>11.2f}{:>13.4f}{:>13.4f}{:>10.1f}   {}", total, mean, median, share, name);
  };
  info("=== Profile ({} iterations ) ===", profile.count);
  info("{:>11}{:>13}{:>13}{:>10}   Layer", "Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)");
  double total = 0;
  double medians = 0;
  for (const auto& [name, times, percentage] : profile.layers) {
    print_row(times.total(), times.mean(), times.median(), percentage, cli::printable(name));
    total += times.total();
    medians += times.median();
  }
  print_row(total, total / static_cast<double>(profile.count), medians, 100, "Total");
}

}  // namespace camshaft::camexec
