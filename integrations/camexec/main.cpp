#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "accuracy.h"
#include "camshaft/file.h"
#include "cli/text.h"
#include "command_line.h"
#include "engines.h"
#include "exports.h"
#include "log.h"
#include "result_files.h"

namespace camshaft::camexec {
namespace {

using Words = std::span<const std::string_view>;

// The release of trtexec whose defaults and reports camexec has, in the two forms that scripts read.
constexpr std::string_view trtexec_release = "10.3.0";
constexpr std::string_view trtexec_release_number = "100300";

void print_banner(std::string_view verdict, Words words) {
  const std::string line =
      fmt::format("&&&& {} TensorRT.trtexec [TensorRT v{}] # {}\n", verdict, trtexec_release_number,
                  cli::printable(fmt::to_string(fmt::join(words, " "))));
  std::fputs(line.c_str(), stdout);
  std::fflush(stdout);
}

void report_layers(const Engine& engine, const Settings& settings) {
  if (!settings.dump_layers && settings.layers_file.empty()) return;
  const std::string json = layers_json(engine, settings.detailed_layers);
  if (settings.dump_layers) info("Layer Information:\n{}", cli::trim(json));
  if (!settings.layers_file.empty()) replace_file(settings.layers_file, json);
}

void report_times(const Engine& engine, const Data& inputs, const Settings& settings) {
  const Trace trace = measure(engine, inputs, settings);
  print_summary(trace, settings);
  if (!settings.times_file.empty()) replace_file(settings.times_file, times_json(trace));
  if (settings.seconds && cli::was_interrupted())
    throw Error(Error::Kind::cancelled, "stopped before the runs were over");
}

void report_profile(const Engine& engine, const Data& inputs, const Settings& settings) {
  if (!settings.dump_profile && settings.profile_file.empty()) return;
  const LayerProfile profile = profile_layers(engine, inputs, settings);
  if (settings.dump_profile) print_layer_profile(profile);
  if (!settings.profile_file.empty()) replace_file(settings.profile_file, profile_json(profile));
}

void report_outputs(const Engine& engine, const Data& inputs, const Settings& settings) {
  if (!settings.dump_output && !settings.dump_bindings && settings.output_file.empty() &&
      settings.reference_files.empty())
    return;
  const std::vector<NamedTensor> outputs = list_tensors(engine.run_data(inputs), engine.outputs());
  if (settings.dump_output) {
    info("Output Tensors:");
    for (const auto& [name, tensor] : outputs)
      info("{}: ({})\n{}", cli::printable(name), fmt::join(tensor.shape(), "x"), values_as_text(tensor, " "));
  }
  if (settings.dump_bindings) {
    dump_raw(list_tensors(inputs, engine.inputs()), "input", settings);
    dump_raw(outputs, "output", settings);
  }
  if (!settings.output_file.empty()) replace_file(settings.output_file, outputs_json(outputs));
  check_accuracy(outputs, settings);
}

void build_and_run(const Settings& settings) {
  info("TensorRT version: {}", trtexec_release);
  require_safe_results(settings);
  const Engine engine = obtain_engine(settings);
  report_layers(engine, settings);
  if (settings.skip_inference) {
    info("Inference is skipped, as asked");
    return;
  }
  const Data inputs = prepare_inputs(engine, settings);
  report_times(engine, inputs, settings);
  report_profile(engine, inputs, settings);
  report_outputs(engine, inputs, settings);
}

bool passes(Words flags) {
  std::optional<Settings> settings;
  try {
    info("This is camexec from Camshaft {}. It is not TensorRT, but reads and writes as trtexec does.",
         version());
    settings = parse_command_line(flags);
    build_and_run(*settings);
    return true;
  } catch (const std::bad_alloc&) {
    write_log(Level::error, "out of host memory");
  } catch (const std::exception& error) {
    // A complaint about the command line quotes it as it was typed.
    write_log(Level::error, settings ? with_own_flags(error.what()) : error.what());
  }
  return false;
}

bool execute(Words words) {
  const Words flags = words.subspan(std::min<size_t>(words.size(), 1));
  print_banner("RUNNING", words);
  if (asks_for_help(flags)) {
    print_help();
    return true;
  }
  const bool passed = passes(flags);
  print_banner(passed ? "PASSED" : "FAILED", words);
  return passed;
}

}  // namespace
}  // namespace camshaft::camexec

int main(int count, char** words) {
  const bool passed = camshaft::camexec::execute(std::vector<std::string_view>(words, words + count));
  // Ending by the signal tells a calling script to stop too.
  if (!passed && camshaft::cli::was_interrupted()) std::raise(SIGINT);
  return passed && std::ferror(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
