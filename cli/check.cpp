#include <algorithm>
#include <cmath>
#include <cstdio>
#include <optional>

#include "commands.h"
#include "compare.h"
#include "investigation.h"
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
        quantization_(quantization_of(engine)),
        arguments_(arguments) {}

  void check(const Data& inputs, const Data& expected, const std::string& against) {
    const Data results = context_.run_data(inputs);
    std::optional<Data> again;
    for (const Port& port : engine_.outputs()) {
      const double tolerance = arguments_.tolerance.value_or(default_tolerance(engine_, port.dtype));
      Comparison& comparison = comparisons_.emplace_back(
          Comparison{compare(results.at(port.name), expected.at(port.name), tolerance), port.name, against});
      // A case that fails outranks one that only has NaN or infinity.
      if (comparison.passed() ? comparison.equal_specials > 0 && !odd_ : !odd_ || !odd_->fails)
        odd_ = {{inputs, expected, arguments_.tolerance}, against, !comparison.passed()};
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

  [[nodiscard]] ExitStatus report(Console& console) const {
    if (!arguments_.json) print_comparisons();
    std::fflush(stdout);  // What follows may take a while.
    Investigation investigation;
    if (odd_) {
      investigation = investigate(engine_, odd_->test, odd_->fails, arguments_, console);
      investigation.against = odd_->against;
    }
    const size_t failures = failure_count(comparisons_);
    if (failures == 0 && !arguments_.reduced.empty())
      console.log(Severity::info, "no output fails, so there is nothing to reduce");
    if (arguments_.json) {
      print_check_json(engine_, comparisons_, investigation);
    } else {
      print_investigation(investigation);
      fmt::print("{}: {} of {} within bounds on {}\n", failures == 0 ? "passed" : "FAILED",
                 comparisons_.size() - failures, counted(comparisons_.size(), "output"),
                 describe_target(engine_));
    }
    return failures == 0 ? ExitStatus::success : ExitStatus::failure;
  }

 private:
  struct OddCase {
    Case test;
    std::string against;
    bool fails = false;
  };

  void print_comparisons() const {
    const auto figure = [](double value) { return std::isnan(value) ? "-" : fmt::format("{:.2e}", value); };
    std::vector<std::vector<std::string>> rows = {
        {"against", "output", "error", "largest difference", "result"}};
    for (const Comparison& each : comparisons_) {
      rows.push_back({printable(each.against), printable(each.output), figure(each.error),
                      figure(each.largest_difference), each.passed() ? "ok" : "FAILED: " + each.fault});
    }
    print_table(rows);
  }

  Engine engine_;
  Context context_;
  Quantization quantization_;
  const Arguments& arguments_;
  std::vector<Comparison> comparisons_;
  std::optional<OddCase> odd_;  // The first that calls for a closer look.
};

ExitStatus check_against_data(const Arguments& arguments, Console& console) {
  const std::vector<DataSet> sets = list_data_sets(arguments.data);
  Checker checker(open_model(arguments, options_for(arguments, console), console).engine, arguments);
  for (const DataSet& set : sets) checker.check(set);
  return checker.report(console);
}

ExitStatus check_against_reference(const Arguments& arguments, Console& console) {
  const Model model = open_model_with_inputs(arguments, console);
  Checker checker(model.engine, arguments);
  const Data expected =
      run_reference_data(arguments.model, model.inputs, console.attached(arguments.options));
  console.clear_bar();
  checker.check(model.inputs, expected, "reference");
  return checker.report(console);
}

}  // namespace

ExitStatus check_command(const Arguments& arguments, Console& console) {
  require_safe_reduction(arguments);
  return arguments.data.empty() ? check_against_reference(arguments, console)
                                : check_against_data(arguments, console);
}

}  // namespace camshaft::cli
