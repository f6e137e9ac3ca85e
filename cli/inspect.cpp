#include <ranges>

#include "camshaft/memory.h"
#include "commands.h"
#include "inputs.h"
#include "json.h"
#include "model.h"
#include "text.h"

namespace camshaft::cli {
namespace {

constexpr size_t metadata_bytes_shown = 100;
constexpr size_t live_tensors_shown = 16;
constexpr double most_seconds_in_loops = 10;

/// Each step's time at the usual sizes, or nothing where the engine cannot run here on made-up data.
std::vector<double> time_steps(const Engine& engine, Console& console) {
  if (engine.device() != "cpu" && !engine.device().starts_with("cuda")) return {};
  try {
    Context context = engine.create_context();
    // On random data a loop may never end.
    context.set_keep_going([stopwatch = Stopwatch()] { return stopwatch.seconds() < most_seconds_in_loops; });
    return context.profile_data(with_random_inputs({}, engine.inputs()));
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) throw;
    console.log(
        Severity::warning,
        fmt::format("the steps are not timed, because a run on random data failed: {}", error.what()));
    return {};
  }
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
  const Engine engine = open_model(arguments, options_for(arguments, console), console).engine;
  const std::vector<double> step_ms = time_steps(engine, console);
  if (arguments.json) {
    print_inspect_json(engine, step_ms);
    return ExitStatus::success;
  }
  print_overview(engine);
  print_memory(engine.memory());
  for (size_t i = 0; i < engine.steps().size(); ++i)
    print_step(i, engine.steps()[i], step_ms.empty() ? "" : in_milliseconds(step_ms[i]));
  return ExitStatus::success;
}

}  // namespace camshaft::cli
