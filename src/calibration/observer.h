// Has a model sum up each of its tensors as it runs, so that none of them leaves the device.
#pragma once

#include <map>
#include <optional>

#include "calibration/census.h"
#include "calibration/thresholds.h"

namespace camshaft::calibration {

class Observer {
 public:
  /// A tensor that was not finite, where it has to be.
  struct Fault {
    std::string tensor;
    bool is_nan = false;
  };

  explicit Observer(Census census) : census_(std::move(census)) {}

  /// Adds a histogram after each activation. What is compiled from `model` must not outlive this.
  void attach(onnx::Imported& model);
  /// Takes in the results of one run. What follows a fault is left out.
  std::optional<Fault> finish_run(const Data& outputs);

  /// Tensors that were always zero have none, and nor do those that held an infinity, as masks may.
  [[nodiscard]] passes::Ranges ranges(CalibrationMethod method, double percentile, int threads) const;

 private:
  /// One histogram. A tensor shares it with its reshapes and transposes.
  struct Probe {
    std::vector<std::string> names;
    bool is_output = false;
  };
  using Probes = std::vector<Probe>;
  class Collector;

  /// Gives the graph one more output, unless the result is empty.
  static Probes attach(Graph& graph);
  void attach(flow::Program& program);
  void attach(flow::Block& block, flow::Program& program);
  void take(const Probes& probes, const Tensor& histograms);
  void take_non_finite(const Probe& probe, bool is_nan);

  Census census_;
  Probes main_probes_;  // Of a model that is one graph.
  std::map<std::string, Distribution> distributions_;
  Names non_finite_;
  std::optional<Fault> first_in_run_;
  bool has_failed_ = false;
};

}  // namespace camshaft::calibration
