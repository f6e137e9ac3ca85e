#include "profile.h"

#include <algorithm>
#include <numeric>

#include "text.h"

namespace camshaft::cli {
namespace {

std::optional<double> ratio_if_positive(std::optional<double> amount, std::optional<double> unit) {
  if (amount > 0 && unit > 0) return amount.value_or(0) / unit.value_or(1);
  return std::nullopt;
}

/// About three significant digits.
std::string figure_or_dash(std::optional<double> figure) {
  if (!figure) return "-";
  if (*figure >= 100) return fmt::format("{:.0f}", *figure);
  return *figure >= 0.1 ? fmt::format("{:.3g}", *figure) : fmt::format("{:.3f}", *figure);
}

void print_peaks(const Peaks& peaks) {
  std::vector<std::string> parts;
  for (const auto& [precision, flop] : peaks.flop_per_second)
    parts.push_back(fmt::format("{} {}", precision, figure_or_dash(flop / 1e12)));
  if (!parts.empty()) parts.back() += " TFLOP/s";
  if (peaks.bytes_per_second > 0) parts.push_back(figure_or_dash(peaks.bytes_per_second / 1e9) + " GB/s");
  if (parts.empty()) {
    fmt::print("no floors: this device's peaks are not known\n");
  } else {
    fmt::print("floors are at the device's peaks: {}\n", fmt::join(parts, ", "));
  }
}

}  // namespace

Rates::Rates(const StepCost& cost)
    : tflop_per_second(ratio_if_positive(cost.flop, cost.ms * 1e9)),
      gb_per_second(ratio_if_positive(cost.bytes, cost.ms * 1e6)),
      over_floor(ratio_if_positive(cost.ms, cost.floor_ms)) {}

std::string name_briefly(const std::vector<std::string>& nodes) {
  if (nodes.empty()) return "";
  return printable(nodes.front()) + (nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "");
}

void print_profile(const std::vector<StepInfo>& steps, const Roofline& roofline) {
  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return roofline.steps[i].ms; });
  double total = 0;
  double floors = 0;
  for (const StepCost& cost : roofline.steps) {
    total += cost.ms;
    floors += cost.floor_ms.value_or(0);
  }

  std::vector<std::vector<std::string>> rows = {
      {"time", "share", "step", "TFLOP/s", "GB/s", "x floor", "operation", "output", "tactic", "nodes"}};
  for (const size_t i : order) {
    const StepInfo& step = steps[i];
    const StepCost& cost = roofline.steps[i];
    const Rates rates(cost);
    rows.push_back({in_milliseconds(cost.ms), fmt::format("{:4.1f}%", total > 0 ? 100 * cost.ms / total : 0),
                    std::to_string(i), figure_or_dash(rates.tflop_per_second),
                    figure_or_dash(rates.gb_per_second), figure_or_dash(rates.over_floor),
                    printable(step.operation), printable(step.output),
                    printable(step.tactic + " " + step.variant), name_briefly(step.nodes)});
  }
  fmt::print("\n");
  print_table(rows);
  fmt::print("{} in {}, each timed apart{}\n", in_milliseconds(total), counted(steps.size(), "step"),
             floors > 0 ? "; their floors add up to " + in_milliseconds(floors) : "");
  print_peaks(roofline.peaks);
}

}  // namespace camshaft::cli
