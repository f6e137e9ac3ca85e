// What `check` goes on to do with a case that fails.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arguments.h"
#include "camshaft/faults.h"

namespace camshaft::cli {

struct Investigation {
  std::string against;  ///< A data folder, or "reference".
  Diagnosis diagnosis;
  std::optional<Reduced> reduced;
  std::filesystem::path reduced_model;
  std::vector<std::string> repeat;  ///< The words of a command that fails on the reduced model.
};

/// Throws if `--reduce` could not write its files, or would overwrite what the command reads.
void require_safe_reduction(const Arguments& arguments);

/// Diagnoses and reduces, as far as the command line asks.
Investigation investigate(const Engine& engine, const Case& test, bool fails, const Arguments& arguments,
                          Console& console);

void print_investigation(const Investigation& investigation);

std::string_view kind_name(Suspect::Kind kind);
/// The words of a command line that set the device, precisions, scales, kernels and memory in `options`.
std::vector<std::string> words_for(const Options& options);

}  // namespace camshaft::cli
