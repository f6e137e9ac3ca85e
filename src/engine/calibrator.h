#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/reporter.h"
#include "calibration/cache.h"
#include "engine/engine_file.h"

namespace camshaft::calibration {
class Samples;
struct Batch;
struct Census;
}  // namespace camshaft::calibration

namespace camshaft::onnx {
struct Imported;
}

namespace camshaft::engine {

/// Decides where one build's scales come from: its data, a cache, or the engine that is being built again.
class Calibrator {
 public:
  /// Reads nothing yet. `options` must outlive this.
  explicit Calibrator(const Options& options);
  Calibrator(Calibrator&& other) noexcept;
  ~Calibrator();

  /// Gives `origin`'s recipe its scales, if it needs any, and writes the cache. `model` is its import; if
  /// there is data it is emptied, so that its weights do not lie in memory beside those of the drafts.
  void settle_scales(onnx::Imported& model, Origin& origin);
  /// Why an engine's own scales are not those that the options ask for, or nothing.
  [[nodiscard]] std::string objection_to_scales(const Origin& origin);
  /// Warns if the scales were invented.
  void announce(const Recipe& recipe) const;

  // These are for after `settle_scales`.
  [[nodiscard]] bool has_data() const { return samples_ != nullptr; }
  /// Goes through the data, until `visit` returns false.
  void for_each_batch(const std::function<bool(const Tensors&)>& visit, std::string_view stage);

  /// For `Builder::build_draft`: on a device that can run, silent, and with nothing that changes a recipe.
  [[nodiscard]] Options draft_options() const;

 private:
  struct CacheFile {
    std::filesystem::path path;
    calibration::Cache cache;
  };

  [[nodiscard]] bool is_asked() const;
  void open_sources(const Recipe& recipe);
  void open_cache_file(const std::filesystem::path& path);
  /// What differs between how `cache` was made and how it would be made now, or nothing.
  std::string staleness_of(const calibration::Cache& cache, const Origin& origin);

  struct Measurement {
    calibration::Cache cache;
    bool has_warned;
  };

  calibration::Cache scales_without_data(const calibration::Census& census, const Origin& origin);
  calibration::Cache scales_with_data(const calibration::Census& census, const Origin& origin);
  [[nodiscard]] CalibrationMethod method_for(const calibration::Census& census, const Origin& origin) const;
  /// Of scales made from the data. Asking before the data has been read makes a callback's pass through a
  /// file.
  calibration::Provenance provenance_of(const calibration::Census& census, const Origin& origin);
  calibration::Cache recall_or_measure(const calibration::Census& census, const Origin& origin);
  Measurement measure(const calibration::Census& census, const Origin& origin);
  void feed(const std::function<bool(const calibration::Batch&)>& visit, std::string_view stage);
  void write_cache(const calibration::Cache& cache);

  const Options& options_;
  const Calibration& wishes_;
  Reporter reporter_;

  bool is_open_ = false;
  std::unique_ptr<calibration::Samples> samples_;
  std::optional<CacheFile> stored_;
  bool may_write_ = false;  // To `wishes_.cache`.

  std::vector<Port> inputs_;
  Interval first_axis_;
  size_t sample_count_ = 0;
};

}  // namespace camshaft::engine
