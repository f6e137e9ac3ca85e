// What `--json` prints and `--trace` writes.
#pragma once

#include <string>
#include <vector>

#include "camshaft/dataflow.h"
#include "camshaft/roofline.h"
#include "compare.h"
#include "investigation.h"
#include "model.h"

namespace camshaft::cli {

/// `roofline` and `step_ms` are empty unless the steps were timed.
void print_bench_json(const Model& model, const Timing& timing, const Roofline& roofline);
void print_inspect_json(const Engine& engine, const std::vector<double>& step_ms);
void print_check_json(const Engine& engine, const std::vector<Comparison>& comparisons,
                      const Investigation& investigation);

/// What the page of `inspect --html` shows. `notices` say what it lacks, and why.
std::string page_json(std::string_view model, const Engine& engine, const Roofline& roofline,
                      const std::optional<Dataflow>& dataflow, const std::vector<std::string>& notices);

/// The steps end to end, in the Trace Event Format.
std::string chrome_trace(const Engine& engine, const Roofline& roofline);

}  // namespace camshaft::cli
