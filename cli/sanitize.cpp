#include "camshaft/sanitize.h"

#include "commands.h"
#include "files.h"
#include "inputs.h"
#include "text.h"

namespace camshaft::cli {
namespace {

/// Shapes may be for the tensors that the model is to begin with, as well as for its own inputs.
Shapes shapes_for_surgery(const Arguments& arguments) {
  if (arguments.shapes.empty()) return {};
  std::vector<Port> ports = read_inputs(arguments.model);
  for (auto first_own = 0; const std::string& name : arguments.surgery.from) {
    if (std::ranges::count(ports, name, &Port::name) == 0)
      ports.insert(ports.begin() + first_own++, {.name = name, .has_rank = false});
  }
  return resolve_shapes(arguments.shapes, ports);
}

}  // namespace

ExitStatus sanitize_command(const Arguments& arguments, Console& console) {
  require_safe_result(arguments.output, arguments.model, "output", "clean.onnx");
  Options options = console.attached(arguments.options);
  options.shapes = shapes_for_surgery(arguments);
  const Sanitized result = sanitize(arguments.model, arguments.output, arguments.surgery, options);
  console.clear_bar();

  fmt::print("wrote {}{}: {} of {}, with {} folded and {} dropped\n",
             printable(result.files.front().string()),
             result.files.size() > 1 ? " and " + printable(result.files.back().string()) : "",
             result.nodes_after, counted(result.nodes_before, "node"), result.folded,
             result.nodes_before - result.nodes_after - result.folded);
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, type] : result.inputs) rows.push_back({"input", printable(name), type});
  for (const auto& [name, type] : result.outputs) rows.push_back({"output", printable(name), type});
  print_table(rows, "  ");
  return ExitStatus::success;
}

}  // namespace camshaft::cli
