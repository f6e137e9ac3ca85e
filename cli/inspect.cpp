#include <algorithm>
#include <ranges>

#include "camshaft/file.h"
#include "camshaft/memory.h"
#include "commands.h"
#include "files.h"
#include "inputs.h"
#include "json.h"
#include "model.h"
#include "page.h"
#include "text.h"

namespace camshaft::cli {
namespace {

constexpr size_t metadata_bytes_shown = 100;
constexpr size_t live_tensors_shown = 16;
constexpr double most_seconds_in_loops = 10;

struct StepTimes {
  Roofline roofline;     // Empty if the steps were not timed.
  std::string obstacle;  // Why they were not.
};

/// At the usual sizes, on made-up data.
StepTimes time_steps(const Engine& engine, Console& console) {
  if (engine.device() != "cpu" && !engine.device().starts_with("cuda"))
    return {.obstacle = fmt::format("this is a preview for {}, which never runs", engine.device())};
  try {
    Context context = engine.create_context();
    // On random data a loop may never end.
    context.set_keep_going([stopwatch = Stopwatch()] { return stopwatch.seconds() < most_seconds_in_loops; });
    return {context.roofline(with_random_inputs({}, engine.inputs()))};
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) throw;
    const std::string obstacle = fmt::format("a run on random data failed: {}", error.what());
    console.log(Severity::warning, "the steps are not timed, because " + obstacle);
    return {.obstacle = obstacle};
  }
}

/// Many files are called model.onnx, and only their folders tell them apart.
std::string title_for(const std::filesystem::path& model) {
  std::error_code unknown;
  const std::filesystem::path folder =
      std::filesystem::absolute(model, unknown).lexically_normal().parent_path();
  return (model.stem() == "model" ? folder.filename() / model.filename() : model.filename()).string();
}

void write_page(const Arguments& arguments, const Engine& engine, const StepTimes& measured) {
  std::vector<std::string> notices;
  if (!measured.obstacle.empty()) {
    notices.push_back("The steps have no times, because " + measured.obstacle + ".");
    std::ranges::replace(notices.back(), '\n', ' ');
  } else if (measured.roofline.peaks.flop_per_second.empty()) {
    notices.emplace_back("The steps have no floors, because this device's peaks are not known.");
  }
  const std::optional<Dataflow> dataflow = dataflow_of(engine);
  if (!dataflow) {
    notices.emplace_back(
        "The steps have no edges or memory, because this engine file was saved without them. To add them: "
        "camshaft build old.engine -o new.engine");
  }
  replace_file(arguments.html, page_with(page_json(title_for(arguments.model), engine, measured.roofline,
                                                   dataflow, notices)));
}

void print_overview(const Engine& engine) {
  std::vector<std::vector<std::string>> rows = {{"device", describe_target(engine)}};
  for (const Port& port : engine.inputs())
    rows.push_back({"input", printable(port.name), printable(describe(port))});
  for (const Port& port : engine.outputs())
    rows.push_back({"output", printable(port.name), printable(describe(port))});
  for (const auto& [key, value] : engine.metadata()) {
    rows.push_back({"metadata", printable(key),
                    printable(value.substr(0, metadata_bytes_shown)) +
                        (value.size() > metadata_bytes_shown ? "..." : "")});
  }
  print_table(rows);
}

std::string describe_total(const MemoryReport& memory) {
  if (memory.budget == 0) return in_mebibytes(memory.total());
  return fmt::format(
      fmt::runtime(memory.budget_was_given ? "{} of a budget of {}" : "{} of the {} that were free"),
      in_mebibytes(memory.total()), in_mebibytes(memory.budget));
}

std::string describe_region(const TiledRegion& region) {
  std::string nodes = region.nodes.empty() ? "" : ": " + region.nodes.front();
  if (region.nodes.size() > 1) nodes += " to " + region.nodes.back();
  return printable(fmt::format("{}, {}{}{}", counted(region.tiles, "tile"), region.split,
                               region.streamed ? ", streamed" : "", nodes));
}

void print_memory(const MemoryReport& memory) {
  fmt::print("\nmemory: {}\n", describe_total(memory));
  std::vector<std::vector<std::string>> rows = {{"weights", in_mebibytes(memory.weights)},
                                                {"activations", in_mebibytes(memory.activations)},
                                                {"workspace", in_mebibytes(memory.workspace)},
                                                {"staging", in_mebibytes(memory.staging)},
                                                {"overhead", in_mebibytes(memory.overhead)}};
  for (const TiledRegion& region : memory.tiling) rows.push_back({"tiling", describe_region(region)});
  if (memory.tiling.empty()) rows.push_back({"tiling", "none"});
  print_table(rows, "  ");
  if (memory.live_at_peak.empty()) return;

  fmt::print("\nalive at the peak, in step {}: {}\n", memory.peak_step.value_or(0),
             in_mebibytes(memory.peak_live));
  rows.clear();
  for (const auto& [node, type, bytes] : memory.live_at_peak | std::views::take(live_tensors_shown))
    rows.push_back({in_mebibytes(bytes), printable(type), printable(node)});
  print_table(rows, "  ");
  if (memory.live_at_peak.size() > rows.size())
    fmt::print("  and {} more\n", memory.live_at_peak.size() - rows.size());
}

void print_step(size_t index, const StepInfo& step, const std::string& time) {
  fmt::print("\nstep {}: {} -> {}\n", index, printable(step.operation), printable(step.output));
  std::vector<std::vector<std::string>> rows;
  if (!step.nodes.empty())
    rows.push_back({"nodes", printable(fmt::format("{}", fmt::join(step.nodes, ", ")))});
  rows.push_back({"tactic", printable(step.tactic + " " + step.variant)});
  rows.push_back({"precision", printable(step.precision)});
  if (!step.note.empty()) rows.push_back({"note", printable(step.note)});
  if (!time.empty()) rows.push_back({"time", time});
  for (const auto& [tactic, reason] : step.passed_over)
    rows.push_back({"passed over", printable(fmt::format("{}: {}", tactic, reason))});
  print_table(rows, "  ");
}

}  // namespace

ExitStatus inspect_command(const Arguments& arguments, Console& console) {
  const bool writes_page = !arguments.html.empty();
  if (writes_page) require_safe_result(arguments.html, arguments.model, "page", "model.html");
  const Engine engine = open_model(arguments, options_for(arguments, console), console).engine;
  const StepTimes measured = time_steps(engine, console);
  if (writes_page) write_page(arguments, engine, measured);
  std::vector<double> step_ms;
  for (const StepCost& cost : measured.roofline.steps) step_ms.push_back(cost.ms);
  if (arguments.json) {
    print_inspect_json(engine, step_ms);
    return ExitStatus::success;
  }
  if (writes_page) {
    fmt::print("wrote {} for {}: {}\n", printable(arguments.html.string()), describe_target(engine),
               counted(engine.steps().size(), "step"));
    return ExitStatus::success;
  }
  print_overview(engine);
  print_memory(engine.memory());
  for (size_t i = 0; i < engine.steps().size(); ++i)
    print_step(i, engine.steps()[i], step_ms.empty() ? "" : in_milliseconds(step_ms[i]));
  return ExitStatus::success;
}

}  // namespace camshaft::cli
