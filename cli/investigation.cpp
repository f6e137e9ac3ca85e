#include "investigation.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include "files.h"
#include "text.h"

namespace camshaft::cli {
namespace {

/// As a shell reads it back.
std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-_./:=").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  return fmt::format("'{}'", fmt::join(split(printable(word), '\''), "'\\''"));
}

std::string shell_line(std::vector<std::string> words) {
  std::ranges::transform(words, words.begin(), shell_word);
  return fmt::format("{}", fmt::join(words, " "));
}

std::string list_of_nodes(const std::vector<std::string>& nodes) {
  constexpr size_t most_shown = 12;
  const std::string shown =
      fmt::format("{}", fmt::join(std::span(nodes).first(std::min(nodes.size(), most_shown)), ", "));
  return printable(shown) +
         (nodes.size() > most_shown ? fmt::format(" and {} more", nodes.size() - most_shown) : "");
}

std::string headline_for(const Suspect& suspect) {
  const std::string step = suspect.number ? fmt::format("step {}", *suspect.number) : "this step";
  switch (suspect.kind) {
    case Suspect::Kind::overflow: return step + " is the first to overflow FP16";
    case Suspect::Kind::not_finite:
      return step + " is the first whose NaNs or infinities are not the reference's";
    case Suspect::Kind::departure: return step + " is the first to depart from the reference";
    case Suspect::Kind::inherent:
      return step + " is where the outputs' NaNs or infinities begin, which were expected";
    default: return "this node is the first at which the model fails if it ends there";
  }
}

void print_suspect(const Suspect& suspect, const std::optional<Cure>& cure) {
  const StepInfo& step = suspect.step;
  std::vector<std::vector<std::string>> rows = {{"nodes", list_of_nodes(step.nodes)}};
  if (suspect.kind != Suspect::Kind::cut) {
    rows.push_back({"kernel", printable(fmt::format("{} in {} by {} {}", step.operation, step.precision,
                                                    step.tactic, step.variant))});
    rows.push_back({"result", (suspect.tensor.empty() ? "" : in_quotes(suspect.tensor) + ", ") +
                                  printable(step.output)});
  }
  rows.push_back({"finding", suspect.finding});
  if (cure) {
    rows.push_back({"cure", shell_line(words_for(cure->options))});
    rows.push_back({"", fmt::format("built so, it passes with an error of {:.2e}", cure->error)});
  }
  fmt::print("{}\n", headline_for(suspect));
  print_table(rows, "  ");
}

void print_reduced(const Investigation& investigation) {
  const Reduced& reduced = investigation.reduced.value();
  fmt::print("reduced {} to {} in {}{}\n", counted(reduced.nodes_before, "node"), reduced.nodes.size(),
             counted(reduced.builds, "build"), reduced.was_stopped ? ", and was stopped there" : "");
  print_table({{"nodes", list_of_nodes(reduced.nodes)},
               {"finding", reduced.fault},
               {"repeat", shell_line(investigation.repeat)}},
              "  ");
}

/// What has been found stands, whatever becomes of the next piece of work.
void do_or_excuse(std::string_view otherwise, Diagnosis& diagnosis, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::bad_alloc&) {
    diagnosis.notes.push_back(fmt::format("{}: out of host memory", otherwise));
  } catch (const Error& error) {
    diagnosis.notes.push_back(fmt::format("{}: {}", otherwise, error.what()));
  }
}

std::vector<std::string> command_to_repeat(const Reduced& reduced, const Arguments& arguments) {
  std::vector<std::string> words = {"camshaft", "check", arguments.reduced, "--data",
                                    reduced_data_folder(arguments.reduced)};
  std::ranges::copy(words_for(reduced.options), std::back_inserter(words));
  if (arguments.tolerance)
    words.insert(words.end(), {"--tolerance", fmt::format("{}", *arguments.tolerance)});
  for (const std::filesystem::path& plugin : arguments.options.plugins)
    words.insert(words.end(), {"--plugin", plugin});
  return words;
}

}  // namespace

void require_safe_reduction(const Arguments& arguments) {
  namespace fs = std::filesystem;
  if (arguments.reduced.empty()) return;
  require_safe_result(arguments.reduced, arguments.model, "reduced model", "small.onnx");
  const fs::path folder = reduced_data_folder(arguments.reduced);
  std::error_code unknown;
  if (fs::is_other(arguments.reduced, unknown)) {
    throw bad_file("the reduced model needs a folder of inputs beside it, and this is no ordinary file")
        .within(printable(arguments.reduced.string()));
  }
  if (fs::exists(folder, unknown) && !fs::is_directory(folder, unknown))
    throw bad_file("this is a file, but the reduced model's inputs need a folder")
        .within(printable(folder.string()));

  std::vector<fs::path> read = arguments.data;
  read.insert(read.end(), {arguments.options.calibration.source, arguments.options.calibration.cache});
  for (const std::string_view input : arguments.inputs) {
    read.emplace_back(input);
    for (size_t at = input.find('='); at != std::string_view::npos; at = input.find('=', at + 1))
      read.emplace_back(input.substr(at + 1));
  }
  for (const fs::path& path : read) {
    const fs::path real = fs::canonical(path, unknown);
    if (fs::equivalent(real, folder, unknown) || fs::equivalent(real.parent_path(), folder, unknown) ||
        fs::equivalent(real, arguments.reduced, unknown)) {
      throw bad_argument("--reduce would write over this, which the check reads")
          .within(printable(path.string()))
          .hint("give the reduced model another name");
    }
  }
}

Investigation investigate(const Engine& engine, const Case& test, bool fails, const Arguments& arguments,
                          Console& console) {
  const Options options = console.attached(arguments.options);
  Investigation found = {.reduced_model = arguments.reduced};
  if (arguments.diagnoses) {
    do_or_excuse("the steps could not be examined", found.diagnosis,
                 [&] { found.diagnosis = diagnose(engine, test, options); });
  }
  if (fails && !arguments.reduced.empty()) {
    const InterruptGuard keep_what_there_is;
    do_or_excuse("nothing was reduced", found.diagnosis, [&] {
      found.reduced = reduce(engine, test, arguments.reduced, options);
      if (found.reduced) {
        found.repeat = command_to_repeat(*found.reduced, arguments);
      } else {
        found.diagnosis.notes.emplace_back(
            "nothing was reduced: built afresh, the model agrees with the reference");
      }
    });
  }
  console.clear_bar();
  return found;
}

void print_investigation(const Investigation& investigation) {
  const Diagnosis& diagnosis = investigation.diagnosis;
  if (!diagnosis.suspect && diagnosis.notes.empty() && !investigation.reduced) return;
  fmt::print("\n");
  if (diagnosis.suspect) print_suspect(*diagnosis.suspect, diagnosis.cure);
  for (const std::string& note : diagnosis.notes) fmt::print("note: {}\n", note);
  if (investigation.reduced) print_reduced(investigation);
  fmt::print("\n");
}

std::string_view kind_name(Suspect::Kind kind) {
  switch (kind) {
    case Suspect::Kind::overflow: return "overflow";
    case Suspect::Kind::not_finite: return "not_finite";
    case Suspect::Kind::departure: return "departure";
    case Suspect::Kind::inherent: return "inherent";
    default: return "cut";
  }
}

std::vector<std::string> words_for(const Options& options) {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, std::string_view value) {
    words.insert(words.end(), {flag, std::string(value)});
  };
  if (options.device != Options().device) add("--device", options.device);
  if (options.precision) add("--precision", name_of(*options.precision));
  if (!options.calibration.source.empty()) add("--calib", options.calibration.source.string());
  if (options.newest_kernels) add("--kernels", name_of(*options.newest_kernels));
  if (options.memory) add("--memory", std::to_string(*options.memory));
  for (const auto& [pattern, precision] : options.layer_precisions)
    add("--layer-precision", fmt::format("{}={}", pattern, name_of(precision)));
  return words;
}

}  // namespace camshaft::cli
