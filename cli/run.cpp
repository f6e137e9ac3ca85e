#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "commands.h"
#include "files.h"
#include "labels.h"
#include "model.h"
#include "output_files.h"
#include "text.h"

namespace camshaft::cli {
namespace {

constexpr size_t classes_shown = 5;
constexpr int64_t values_shown = 8;

std::string list_values(const Tensor& tensor) {
  if (is_float(tensor.dtype()))
    return fmt::format("{:.6g}", fmt::join(tensor.converted(DType::f64).values<double>(), " "));
  if (tensor.dtype() == DType::u64) return fmt::format("{}", fmt::join(tensor.values<uint64_t>(), " "));
  return fmt::format("{}", fmt::join(tensor.converted(DType::i64).values<int64_t>(), " "));
}

/// `count` elements from `first`, as f64.
Tensor widened(const Tensor& tensor, int64_t first, int64_t count) {
  return Tensor::borrow(tensor.dtype(), {count}, tensor.data() + first * size_of(tensor.dtype()))
      .converted(DType::f64);
}

std::string summarise(const Tensor& tensor) {
  if (tensor.size() == 0) return "empty";
  if (tensor.size() <= values_shown) return list_values(tensor);
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  double sum = 0;
  int64_t numbers = 0;
  constexpr int64_t batch = 1 << 14;  // The whole tensor may not fit in memory.
  for (int64_t first = 0; first < tensor.size(); first += batch) {
    const Tensor wide = widened(tensor, first, std::min(batch, tensor.size() - first));
    for (const double value : wide.values<double>()) {
      if (std::isnan(value)) continue;
      least = std::min(least, value);
      most = std::max(most, value);
      sum += value;
      ++numbers;
    }
  }
  if (numbers == 0) return "all NaN";
  return fmt::format("min {:.6g}, mean {:.6g}, max {:.6g}{}", least, sum / static_cast<double>(numbers), most,
                     numbers < tensor.size() ? fmt::format(", {} NaN", tensor.size() - numbers) : "");
}

/// How many classes a tensor scores, if it looks like [classes], [batch, classes] or [batch, classes, 1, 1];
/// else 0.
size_t class_count(const Tensor& tensor) {
  const std::vector<int64_t>& shape = tensor.shape();
  if (!is_float(tensor.dtype()) || tensor.size() < 2) return 0;
  const int64_t classes = shape[shape.size() == 1 ? 0 : 1];
  const bool is_scores = shape.size() == 1 || shape[0] * classes == tensor.size();
  return is_scores && classes > 1 ? classes : 0;
}

/// The best classes of the batch's first row.
void print_top_classes(const Tensor& tensor, size_t classes, const std::vector<std::string>& labels) {
  const Tensor wide = widened(tensor, 0, static_cast<int64_t>(classes));
  const std::span<const double> scores = wide.values<double>();
  std::vector<size_t> order(classes);
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t i) { return std::isnan(scores[i]); });
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return scores[i]; });
  order.resize(std::min(order.size(), classes_shown));

  std::vector<std::vector<std::string>> rows;
  rows.reserve(order.size());
  for (const size_t i : order) {
    rows.push_back({fmt::format("class {}", i), fmt::format("{:.4f}", scores[i]),
                    labels.size() == classes ? printable(labels[i]) : ""});
  }
  if (const size_t count = tensor.size() / classes; count > 1) fmt::print("  the first of {} rows:\n", count);
  print_table(rows, "  ");
}

}  // namespace

ExitStatus run_command(const Arguments& arguments, Console& console) {
  const auto labels = arguments.labels.empty() ? std::vector<std::string>() : read_labels(arguments.labels);
  prepare_folder(arguments.output);
  const Model model = open_model_with_inputs(arguments, console);
  // Everything is saved before anything is printed, so that `camshaft run ... | head` loses no file.
  const std::vector<OutputFile> files = run_into_folder(model.engine, model.inputs, arguments.output);

  bool labels_fit = labels.empty();
  for (const auto& [path, name, content] : files) {
    if (path.empty()) {
      fmt::print("(no file)  {}  {}\n", name, describe_datum(content));
      continue;
    }
    const auto& tensor = std::get<Tensor>(content);
    fmt::print("{}  {}  {}  {}\n", printable(path.string()), name, describe(tensor), summarise(tensor));
    const size_t classes = class_count(tensor);
    if (classes > 0) print_top_classes(tensor, classes, labels);
    labels_fit |= classes == labels.size();
  }
  if (!labels_fit) {
    console.log(Severity::warning,
                fmt::format("{} has {}, but no output scores that many classes",
                            printable(arguments.labels.string()), counted(labels.size(), "name")));
  }
  return ExitStatus::success;
}

}  // namespace camshaft::cli
