#include "camshaft/serialization.h"
#include "commands.h"
#include "files.h"
#include "model.h"
#include "text.h"
#include "ultralytics.h"

namespace camshaft::cli {
namespace {

void require_safe_output(const Arguments& arguments) {
  std::error_code unknown;
  // An engine file holds its model, so building one over itself loses nothing.
  if (std::filesystem::equivalent(arguments.model, arguments.output, unknown) &&
      !is_engine_file(arguments.model)) {
    throw bad_argument("the output is the model itself, which would be overwritten")
        .within(printable(arguments.output.string()))
        .hint("choose another name, such as model.engine");
  }
  require_writable_file(arguments.output);
}

/// An engine that is built again keeps the header that it has, which may hold more than its model does.
std::string json_header_for(const Engine& engine, const Arguments& arguments, Console& console) {
  std::string header =
      std::filesystem::is_regular_file(arguments.model) ? read_json_header(arguments.model) : "";
  if (!header.empty() || !arguments.ultralytics) return header;
  if (!engine.metadata().contains("names")) {
    console.log(
        Severity::warning,
        "the model's metadata has no \"names\", so Ultralytics will have to guess its task and classes; "
        "its own ONNX exports have them");
  }
  return ultralytics_header(engine.metadata());
}

}  // namespace

ExitStatus build_command(const Arguments& arguments, Console& console) {
  require_safe_output(arguments);
  const Model model = open_model(arguments, options_for(arguments, console), console);
  const InterruptGuard finish_saving;
  if (const std::string header = json_header_for(model.engine, arguments, console); header.empty()) {
    model.engine.save(arguments.output);
  } else {
    save_with_json_header(model.engine, arguments.output, header);
  }
  fmt::print("built {} for {} in {:.2f} s: {}, {} of weights\n", printable(arguments.output.string()),
             describe_target(model.engine), model.seconds, counted(model.engine.steps().size(), "step"),
             in_mebibytes(model.engine.weight_bytes()));
  return ExitStatus::success;
}

}  // namespace camshaft::cli
