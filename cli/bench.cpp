#include <algorithm>

#include "camshaft/file.h"
#include "camshaft/memory.h"
#include "commands.h"
#include "files.h"
#include "json.h"
#include "model.h"
#include "profile.h"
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
  const bool traces = !arguments.trace.empty();
  if (traces) require_safe_result(arguments.trace, arguments.model, "trace", "trace.json");
  const Model model = open_model_with_inputs(arguments, console);
  Context context = model.engine.create_context();
  if (!arguments.device_data && std::ranges::any_of(model.engine.memory().tiling, &TiledRegion::streamed)) {
    console.log(Severity::info,
                "the data streams from the host to keep the budget, and the time includes that; "
                "--device-data holds it on the GPU");
  }
  const Timing timing = arguments.device_data ? time_on_device_data(model, context, arguments.seconds)
                                              : context.benchmark_data(model.inputs, arguments.seconds);
  const Roofline roofline = arguments.profile || traces ? context.roofline(model.inputs) : Roofline();
  if (traces) replace_file(arguments.trace, chrome_trace(model.engine, roofline));
  if (arguments.json) {
    print_bench_json(model, timing, arguments.profile ? roofline : Roofline());
  } else {
    print_timing(model, timing);
    if (arguments.profile) print_profile(model.engine.steps(), roofline);
  }
  return ExitStatus::success;
}

}  // namespace camshaft::cli
