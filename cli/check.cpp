#include <algorithm>
#include <cmath>
#include <optional>

#include "commands.h"
#include "compare.h"
#include "json.h"
#include "model.h"
#include "tensor_file.h"
#include "text.h"

namespace camshaft::cli {
namespace {

namespace fs = std::filesystem;

/// A folder in the layout of ONNX's backend tests.
struct DataSet {
  fs::path folder;
  std::vector<fs::path> inputs;
  std::vector<fs::path> outputs;
};

/// STEM_0, STEM_1 and so on, each with one of `extensions`, for as long as they exist.
std::vector<fs::path> numbered_files(const fs::path& folder, std::string_view stem,
                                     std::initializer_list<std::string_view> extensions) {
  std::vector<fs::path> files;
  for (size_t k = 0; k == files.size(); ++k) {
    for (const std::string_view extension : extensions) {
      const fs::path file = folder / fmt::format("{}_{}{}", stem, k, extension);
      if (k == files.size() && fs::exists(file)) files.push_back(file);
    }
  }
  return files;
}

DataSet list_data_set(const fs::path& folder) {
  DataSet set{folder, numbered_files(folder, "input", {".pb", ".npy"}),
              numbered_files(folder, "output", {".pb", ".npy"})};
  if (set.outputs.empty()) {
    throw bad_file("{}", fs::is_directory(folder) ? "the folder has no output_0.pb or output_0.npy"
                                                  : "there is no such folder")
        .within(printable(folder.string()))
        .hint("--data takes a folder of input_K and output_K files, or one of test_data_set_N folders");
  }
  return set;
}

std::vector<DataSet> list_data_sets(const std::vector<fs::path>& folders) {
  std::vector<DataSet> sets;
  for (const fs::path& folder : folders) {
    const std::vector<fs::path> inner = numbered_files(folder, "test_data_set", {""});
    for (const fs::path& each : inner.empty() ? std::vector{folder} : inner)
      sets.push_back(list_data_set(each));
  }
  return sets;
}

bool multiplies_in_8_bits(const StepInfo& step) {
  return (step.operation == "Conv" || step.operation == "MatMul") &&
         (step.precision == "int8" || step.precision == "fp8");
}

/// A model's own quantisation is part of what is expected, so only a calibrated engine may stray further.
enum class Quantization : uint8_t { none, own, calibrated };

Quantization quantization_of(const Engine& engine) {
  if (std::ranges::none_of(engine.steps(), multiplies_in_8_bits)) return Quantization::none;
  return engine.calibration_cache().empty() ? Quantization::own : Quantization::calibrated;
}

/// The engine's own precision, or that of a layer which was set to fewer digits.
Precision coarsest_precision(const Engine& engine) {
  Precision coarsest = engine.precision();
  for (const StepInfo& step : engine.steps()) {
    if (step.note.empty()) continue;
    if (step.precision == name_of(Precision::bf16)) return Precision::bf16;
    if (step.precision == name_of(Precision::fp16) && coarsest == Precision::fp32) coarsest = Precision::fp16;
  }
  return coarsest;
}

double default_tolerance(Precision precision, Quantization quantization, DType dtype) {
  if (quantization == Quantization::calibrated) return 1e-1;
  if (precision == Precision::bf16 || dtype == DType::bf16) return 4e-2;  // Three bits fewer than FP16.
  return precision != Precision::fp32 || dtype == DType::f16 ? 5e-3 : 1e-4;
}

/// Why a sound 8-bit engine may miss the default tolerance.
std::string_view excuse_for(Quantization quantization) {
  switch (quantization) {
    case Quantization::own:
      return "; a quantised model's near ties may round either way, which --tolerance can allow for";
    case Quantization::calibrated:
      return "; inputs must be like the calibration data, and --max-error can lift sensitive layers";
    default: return "";
  }
}

/// Runs one engine, in one context, against any number of expected results.
class Checker {
 public:
  Checker(const Engine& engine, const Arguments& arguments)
      : engine_(engine),
        context_(engine.create_context()),
        precision_(coarsest_precision(engine)),
        quantization_(quantization_of(engine)),
        arguments_(arguments) {}

  void check(const Data& inputs, const Data& expected, const std::string& against) {
    const Data results = context_.run_data(inputs);
    std::optional<Data> again;
    for (const Port& port : engine_.outputs()) {
      const double tolerance =
          arguments_.tolerance.value_or(default_tolerance(precision_, quantization_, port.dtype));
      Comparison& comparison =
          comparisons_.emplace_back(compare(results.at(port.name), expected.at(port.name), tolerance));
      comparison.output = port.name;
      comparison.against = against;
      if (comparison.passed()) continue;
      if (!arguments_.tolerance && is_float(port.dtype) && comparison.error > tolerance)
        comparison.fault += excuse_for(quantization_);
      if (!again) again = context_.run_data(inputs);
      if (!compare(again->at(port.name), results.at(port.name), 0).passed())
        comparison.fault +=
            "; it changes from run to run, and random operators match only the reference, given a seed";
    }
  }

  void check(const DataSet& set) {
    const std::vector<Port>& takes = engine_.inputs();
    const std::vector<Port>& gives = engine_.outputs();
    if (set.inputs.size() != takes.size() || set.outputs.size() != gives.size()) {
      throw bad_argument("the folder has {} and {}, but the model has {} and {}",
                         counted(set.inputs.size(), "input"), counted(set.outputs.size(), "output"),
                         takes.size(), gives.size())
          .within(printable(set.folder.string()));
    }
    Data inputs;
    Data expected;
    for (size_t k = 0; k < takes.size(); ++k)
      inputs[takes[k].name] = read_input_file(set.inputs[k], takes[k]).datum;
    for (size_t k = 0; k < gives.size(); ++k)
      expected[gives[k].name] = read_output_file(set.outputs[k], gives[k]);
    at_place(printable(set.folder.string()), [&] { check(inputs, expected, set.folder.string()); });
  }

  [[nodiscard]] ExitStatus report() const {
    if (arguments_.json) {
      print_check_json(engine_, comparisons_);
    } else {
      print_text();
    }
    return failure_count(comparisons_) == 0 ? ExitStatus::success : ExitStatus::failure;
  }

 private:
  void print_text() const {
    const auto figure = [](double value) { return std::isnan(value) ? "-" : fmt::format("{:.2e}", value); };
    std::vector<std::vector<std::string>> rows = {
        {"against", "output", "error", "largest difference", "result"}};
    for (const Comparison& each : comparisons_) {
      rows.push_back({printable(each.against), printable(each.output), figure(each.error),
                      figure(each.largest_difference), each.passed() ? "ok" : "FAILED: " + each.fault});
    }
    print_table(rows);
    const size_t failures = failure_count(comparisons_);
    fmt::print("{}: {} of {} within bounds on {}\n", failures == 0 ? "passed" : "FAILED",
               comparisons_.size() - failures, counted(comparisons_.size(), "output"),
               describe_target(engine_));
  }

  Engine engine_;
  Context context_;
  Precision precision_;
  Quantization quantization_;
  const Arguments& arguments_;
  std::vector<Comparison> comparisons_;
};

ExitStatus check_against_data(const Arguments& arguments, Console& console) {
  const std::vector<DataSet> sets = list_data_sets(arguments.data);
  Checker checker(open_model(arguments, options_for(arguments, console), console).engine, arguments);
  for (const DataSet& set : sets) checker.check(set);
  return checker.report();
}

ExitStatus check_against_reference(const Arguments& arguments, Console& console) {
  const Model model = open_model_with_inputs(arguments, console);
  Checker checker(model.engine, arguments);
  const Data expected =
      run_reference_data(arguments.model, model.inputs, console.attached(arguments.options));
  console.clear_bar();
  checker.check(model.inputs, expected, "reference");
  return checker.report();
}

}  // namespace

ExitStatus check_command(const Arguments& arguments, Console& console) {
  return arguments.data.empty() ? check_against_reference(arguments, console)
                                : check_against_data(arguments, console);
}

}  // namespace camshaft::cli
