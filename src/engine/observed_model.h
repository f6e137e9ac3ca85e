#pragma once

#include <optional>

#include "calibration/batcher.h"
#include "calibration/observer.h"
#include "engine/engine_file.h"

namespace camshaft::engine {

/// A model in float that gathers the statistics of its tensors as it runs. It is compiled for the first
/// batch.
class ObservedModel {
 public:
  /// `options` are a draft's, and must outlive this.
  ObservedModel(Origin origin, calibration::Census census, const Options& options, Reporter reporter);

  /// Throws, naming the sample and the tensor, if the batch yields a NaN or an infinity where it must not.
  void run(const calibration::Batch& batch);

  [[nodiscard]] const calibration::Observer& observer() const { return observer_; }
  [[nodiscard]] const std::string& device() const { return device_; }
  [[nodiscard]] bool has_overflowed() const { return has_overflowed_; }

 private:
  using Fault = calibration::Observer::Fault;

  void compile(Precision precision);
  std::optional<Fault> observe(const calibration::Batch& batch);

  Origin origin_;
  const Options& options_;
  Reporter reporter_;
  calibration::Observer observer_;
  std::optional<Context> context_;
  std::string device_;
  bool is_narrow_ = false;
  bool has_overflowed_ = false;
};

}  // namespace camshaft::engine
