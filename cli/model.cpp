#include "model.h"

#include <algorithm>

#include "inputs.h"
#include "text.h"

namespace camshaft::cli {
namespace {

bool has_open_axis(const Port& port) {
  if (port.is_sequence || port.is_optional) return false;  // --shape is for plain tensors.
  return !port.has_rank || std::ranges::any_of(port.axes, [](const Axis& axis) { return axis.size < 0; });
}

/// The inputs as they will be once compiled for `shapes`. Shapes that do not fit are left for the build to
/// refuse.
std::vector<Port> narrowed(std::vector<Port> ports, const Shapes& shapes) {
  for (Port& port : ports) {
    const auto found = shapes.find(port.name);
    if (found == shapes.end()) continue;
    const ShapeRange& range = found->second;
    if (!std::exchange(port.has_rank, true)) port.axes.resize(range.least.size());
    if (range.least.size() != port.axes.size()) continue;
    for (size_t i = 0; i < port.axes.size(); ++i) {
      if (port.axes[i].size < 0 && range.least[i] == range.most[i])
        port.axes[i] = {range.least[i], "", range.least[i]};
    }
  }
  return ports;
}

/// Baked sizes give the fastest kernels. A range is the user's wish to keep them open.
void fix_open_sizes(Shapes& shapes, const Data& given, const std::vector<Port>& ports) {
  if (std::ranges::any_of(shapes, [](const auto& entry) { return entry.second.least != entry.second.most; }))
    return;
  for (const Port& port : ports) {
    const auto tensor = given.find(port.name);
    if (tensor != given.end() && has_open_axis(port))
      shapes.emplace(port.name, ShapeRange::fixed(std::get<Tensor>(tensor->second).shape()));
  }
}

Data read_files(const Arguments& arguments, const std::vector<Port>& ports, Console& console) {
  Data given = read_given_inputs(arguments, ports, console);
  // Someone who runs real data wants real answers, so a forgotten input must not turn into noise.
  if (arguments.command != Command::run || given.empty()) return given;
  require_all_inputs(given, ports);
  for (const Port& port : ports) given.try_emplace(port.name);  // An optional that is left out is empty.
  return given;
}

Model open_then_read(const Arguments& arguments, const Options& options, Console& console) {
  Model model = open_model(arguments, options, console);
  model.inputs = read_files(arguments, model.engine.inputs(), console);
  return model;
}

Model read_then_build(const Arguments& arguments, Options options, Console& console) {
  const std::vector<Port> ports = narrowed(read_inputs(arguments.model), options.shapes);
  Data given = read_files(arguments, ports, console);
  // Calibration samples need not have the sizes of these inputs.
  if (options.calibration.source.empty()) fix_open_sizes(options.shapes, given, ports);
  Model model = open_model(arguments, options, console);
  model.inputs = std::move(given);
  return model;
}

void add_random_inputs(Model& model, Severity severity, Console& console) {
  const Data given = model.inputs;
  model.inputs = with_random_inputs(given, model.engine.inputs());
  for (const Port& port : model.engine.inputs()) {
    if (given.contains(port.name)) continue;
    console.log(severity, fmt::format("input {} is seeded random data, {}; use --input for your own{}",
                                      in_quotes(port.name), describe_datum(model.inputs.at(port.name)),
                                      has_open_axis(port) ? ", or --shape to fix its open sizes" : ""));
  }
}

}  // namespace

Options options_for(const Arguments& arguments, Console& console) {
  Options options = console.attached(arguments.options);
  options.calibration.may_invent_scales = arguments.command == Command::bench;
  const bool takes_inputs = arguments.command != Command::build && arguments.command != Command::inspect;
  if (!takes_inputs && options.calibration.source.empty() && arguments.pictures() != Preprocessing())
    console.log(Severity::warning, "the picture options have no effect without --calib");
  if (!arguments.shapes.empty())
    options.shapes = resolve_shapes(arguments.shapes, read_inputs(arguments.model));
  return options;
}

Model open_model(const Arguments& arguments, const Options& options, Console& console) {
  const bool loads = arguments.command != Command::build && is_engine_file(arguments.model);
  const InterruptGuard guard;
  const Stopwatch stopwatch;
  Model model{loads ? load(arguments.model, options) : build(arguments.model, options), loads,
              stopwatch.seconds()};
  console.clear_bar();
  if (was_interrupted()) throw Error(Error::Kind::cancelled, "stopped");
  return model;
}

Model open_model_with_inputs(const Arguments& arguments, Console& console) {
  const Options options = options_for(arguments, console);
  Model model = arguments.inputs.empty() || is_engine_file(arguments.model)
                    ? open_then_read(arguments, options, console)
                    : read_then_build(arguments, options, console);
  add_random_inputs(model, arguments.command == Command::run ? Severity::warning : Severity::info, console);
  return model;
}

}  // namespace camshaft::cli
