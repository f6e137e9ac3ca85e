#include <algorithm>
#include <numeric>

#include "camshaft/memory.h"
#include "commands.h"
#include "json.h"
#include "model.h"
#include "text.h"

namespace camshaft::cli {
namespace {

void print_timing(const Model& model, const Timing& timing) {
  std::vector<std::vector<std::string>> rows = {
      {"device", describe_target(model.engine)},
      {model.was_loaded ? "loaded in" : "built in", fmt::format("{:.2f} s", model.seconds)}};
  for (const Port& port : model.engine.inputs())
    rows.push_back(
        {"input", fmt::format("{} {}", in_quotes(port.name), describe_datum(model.inputs.at(port.name)))});
  rows.push_back({"median", fmt::format("{} (least {}, most {}, over {})", in_milliseconds(timing.median_ms),
                                        in_milliseconds(timing.least_ms), in_milliseconds(timing.most_ms),
                                        counted(timing.runs, "run"))});
  print_table(rows);
}

std::string name_briefly(const std::vector<std::string>& nodes) {
  if (nodes.empty()) return "";
  return printable(nodes.front()) + (nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "");
}

void print_profile(const std::vector<StepInfo>& steps, const std::vector<double>& step_ms) {
  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return step_ms[i]; });
  const double total = std::reduce(step_ms.begin(), step_ms.end());

  std::vector<std::vector<std::string>> rows = {
      {"time", "share", "step", "operation", "output", "tactic", "nodes"}};
  for (const size_t i : order) {
    const StepInfo& step = steps[i];
    rows.push_back({in_milliseconds(step_ms[i]),
                    fmt::format("{:4.1f}%", total > 0 ? 100 * step_ms[i] / total : 0), std::to_string(i),
                    printable(step.operation), printable(step.output),
                    printable(step.tactic + " " + step.variant), name_briefly(step.nodes)});
  }
  fmt::print("\n");
  print_table(rows);
  fmt::print("{} in {}, each timed apart\n", in_milliseconds(total), counted(steps.size(), "step"));
}

/// As a caller would run it whose tensors are on the GPU already.
Timing time_on_device_data(const Model& model, Context& context, double seconds) {
  const Engine& engine = model.engine;
  if (engine.device() == "cpu")
    throw bad_argument("--device-data is for a GPU, but the engine runs on the CPU");
  std::vector<std::shared_ptr<void>> inputs;
  for (const auto& [name, datum] : model.inputs) {
    const auto* tensor = std::get_if<Tensor>(&datum);
    if (tensor == nullptr)
      throw bad_argument("--device-data takes only tensors, and input {} is none", in_quotes(name));
    void* const copy = inputs.emplace_back(engine.allocate(tensor->bytes())).get();
    engine.upload(copy, tensor->data(), tensor->bytes());
    context.set_input(name, tensor->dtype(), tensor->shape(), copy, Memory::device);
  }
  for (const Port& port : engine.outputs()) {
    const auto keep_enough = [engine, memory = std::shared_ptr<void>(), room = size_t{0}](
                                 std::span<const int64_t>, size_t bytes) mutable {
      if (bytes > room) memory = engine.allocate(room = bytes);
      return memory.get();
    };
    context.set_output_allocator(port.name, keep_enough, Memory::device);
  }
  return context.benchmark_bound(seconds);
}

}  // namespace

ExitStatus bench_command(const Arguments& arguments, Console& console) {
  const Model model = open_model_with_inputs(arguments, console);
  Context context = model.engine.create_context();
  if (!arguments.device_data && std::ranges::any_of(model.engine.memory().tiling, &TiledRegion::streamed)) {
    console.log(Severity::info,
                "the data streams from the host to keep the budget, and the time includes that; "
                "--device-data holds it on the GPU");
  }
  const Timing timing = arguments.device_data ? time_on_device_data(model, context, arguments.seconds)
                                              : context.benchmark_data(model.inputs, arguments.seconds);
  const auto step_ms = arguments.profile ? context.profile_data(model.inputs) : std::vector<double>();
  if (arguments.json) {
    print_bench_json(model, timing, step_ms);
  } else {
    print_timing(model, timing);
    if (arguments.profile) print_profile(model.engine.steps(), step_ms);
  }
  return ExitStatus::success;
}

}  // namespace camshaft::cli
