#include "engine/calibrator.h"

#include <unistd.h>

#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "base/parallel.h"
#include "calibration/matching.h"
#include "calibration/samples.h"
#include "engine/device.h"
#include "engine/interface.h"
#include "engine/observed_model.h"
#include "plan/cache.h"

namespace camshaft::engine {
namespace {

using calibration::Cache;
using calibration::Census;
using calibration::Provenance;

std::string model_digest(const onnx::Source& source) {
  std::string parts = digest_of(source.model.bytes).str();
  for (const onnx::ExternalFile& file : source.external_files) parts += digest_of(file.content.bytes).str();
  return digest_of(parts).str();
}

std::string preparation_digest(const Recipe& recipe, const Preprocessing& how) {
  std::string text =
      fmt::format("{} {} {} {} [{}] [{}]", static_cast<int>(how.resize), how.pad, static_cast<int>(how.order),
                  how.scale.value_or(1.0 / 255), join(how.mean, ","), join(how.deviation, ","));
  for (const auto& [input, range] : recipe.shapes)
    text += fmt::format(" {} [{}]", input, join(range.usual, ","));
  return digest_of(text).str();
}

std::string method_text(CalibrationMethod method, double percentile) {
  return method == CalibrationMethod::percentile ? fmt::format("{} {}", name_of(method), percentile)
                                                 : std::string(name_of(method));
}

int threads_for(const Options& options) { return options.threads > 0 ? options.threads : available_cores(); }

Cache invented_scales(const Census& census, const Origin& origin) {
  constexpr float plausible = 4;
  passes::Ranges ranges;
  for (const std::string& name : census.activations) ranges[name] = {-plausible, plausible};
  return Cache::of(ranges,
                   {.model = model_digest(origin.source), .method = std::string(Provenance::invented)});
}

/// Found out now, rather than after the calibration.
void require_writable_folder(const std::filesystem::path& file) {
  std::error_code unknown;
  const std::filesystem::path folder = std::filesystem::absolute(file, unknown).parent_path();
  if (access(folder.c_str(), W_OK | X_OK) == 0) return;
  throw file_error("cannot write the calibration cache: its folder {}",
                   std::filesystem::exists(folder, unknown) ? "is not writable" : "does not exist")
      .within(file.string());
}

}  // namespace

Calibrator::Calibrator(const Options& options)
    : options_(options), wishes_(options.calibration), reporter_(options) {}
Calibrator::Calibrator(Calibrator&&) noexcept = default;
Calibrator::~Calibrator() = default;

bool Calibrator::is_asked() const {
  return !wishes_.source.empty() || wishes_.next_batch || !wishes_.cache.empty();
}

void Calibrator::open_sources(const Recipe& recipe) {
  if (std::exchange(is_open_, true)) return;
  if (std::isnan(wishes_.percentile) || wishes_.percentile < 50 || wishes_.percentile > 100)
    throw argument_error("the percentile must be from 50 to 100, not {}", wishes_.percentile)
        .hint("99.99 is usual");
  if (wishes_.next_batch && !wishes_.source.empty())
    throw argument_error("calibration has both a source and a callback").hint("leave out one or the other");
  if (wishes_.percentile != Calibration().percentile && wishes_.method != CalibrationMethod::percentile)
    reporter_.warn("the percentile has no effect unless the calibration method is percentile");

  if (wishes_.next_batch) {
    samples_ =
        calibration::samples_from_callback(wishes_.next_batch, recipe.max_error.has_value(), reporter_);
  } else if (!wishes_.source.empty()) {
    auto source = calibration::read_source(wishes_.source, reporter_);
    if (auto* files = std::get_if<calibration::Files>(&source)) {
      samples_ = calibration::samples_in_files(std::move(*files), wishes_.pictures, threads_for(options_),
                                               reporter_);
    } else {
      stored_ = {wishes_.source, std::get<Cache>(std::move(source))};
    }
  }
  if (!wishes_.cache.empty()) open_cache_file(wishes_.cache);
}

void Calibrator::open_cache_file(const std::filesystem::path& path) {
  std::error_code unknown;
  const bool is_folder = std::filesystem::is_directory(path, unknown);
  const Blob content = !is_folder && std::filesystem::exists(path, unknown) ? map_file(path) : Blob();
  if (!is_folder && content.size() == 0) {
    may_write_ = true;
    return;
  }
  if (!Cache::recognises(content.text())) {
    if (samples_ || stored_) {
      throw file_error("this is not a calibration cache, so it will not be overwritten with one")
          .within(path.string())
          .hint("give samples and lists of them as --calib, and a new name as --calib-cache");
    }
    samples_ =
        calibration::samples_in_files(std::get<calibration::Files>(calibration::read_source(path, reporter_)),
                                      wishes_.pictures, threads_for(options_), reporter_);
    reporter_.warn(
        "{} is calibration data, not a cache: it is used as --calib would be, and no cache is written",
        path.string());
    return;
  }
  if (stored_) {
    if (!std::filesystem::equivalent(path, stored_->path, unknown))
      reporter_.warn("{} is not used, since {} is a cache too", path.string(), stored_->path.string());
    return;
  }
  may_write_ = Cache::is_ours(content.text());
  try {
    stored_ = {path, Cache::parse(content.text())};
  } catch (Error& error) {
    if (!samples_ || !may_write_) throw error.within(path.string());
    const std::string_view text = error.what();
    reporter_.warn("{}: {}; calibrating again", path.string(), text.substr(0, text.find('\n')));
  }
}

std::string Calibrator::staleness_of(const Cache& cache, const Origin& origin) {
  if (!cache.provenance) return samples_ ? "does not record what data it was made from" : "";
  const Provenance& made = *cache.provenance;
  if (made.model != model_digest(origin.source))
    return "was made for another model, or for this one before it changed";
  if (cache.is_invented()) return is_asked() ? "has invented scales" : "";
  if (wishes_.method) {
    if (const std::string wanted = method_text(*wishes_.method, wishes_.percentile); made.method != wanted)
      return fmt::format("was made by the method {}, not {}", in_quotes(made.method), in_quotes(wanted));
  }
  if (!samples_) return "";
  if (made.preparation != preparation_digest(origin.recipe, wishes_.pictures))
    return "was made with other shapes or picture options";
  return made.data != samples_->digest().str() ? "was made from other data" : "";
}

std::string Calibrator::objection_to_scales(const Origin& origin) {
  const Recipe& recipe = origin.recipe;
  if (!recipe.needs_scales() || recipe.scales.empty() || !(is_asked() || wishes_.method)) return "";
  open_sources(recipe);
  const Cache own = Cache::parse(recipe.scales);
  if (!samples_ && stored_ && stored_->cache.ranges != own.ranges)
    return fmt::format("holds other scales than {}", stored_->path.string());
  if (const std::string reason = staleness_of(own, origin); !reason.empty())
    return "holds a calibration that " + reason;
  write_cache(own);
  return "";
}

void Calibrator::settle_scales(onnx::Imported& model, Origin& origin) {
  Recipe& recipe = origin.recipe;
  const Census census = recipe.needs_scales() ? Census::of(model) : Census();
  // A float model may quantise only its inputs or outputs. Then scales are welcome, though not required.
  const bool has_calibration = is_asked() || !recipe.scales.empty();
  if (!recipe.needs_scales() || census.has_quantized_weights ||
      (!has_calibration && calibration::has_own_scales(origin.source))) {
    if (recipe.needs_scales() && !census.has_quantized_weights) {
      reporter_.warn(
          "no layer runs in 8 bits, because the model's own quantisation gives none and there is no "
          "calibration data; give sample inputs with --calib");
    } else if (is_asked() || options_.max_error) {
      reporter_.warn(
          "calibration options have no effect, because {}",
          recipe.needs_scales() ? "the model is quantised already" : "the precision is neither int8 nor fp8");
    }
    if (recipe.needs_scales()) recipe.max_error.reset();
    return;
  }
  open_sources(recipe);
  inputs_ = input_ports(model.interface);
  if (const auto& given = model.interface.given.inputs; !given.empty() && given[0].type.rank() > 0)
    first_axis_ = given[0].type.shape[0].range();

  if (samples_) model = {};
  const Cache cache = samples_ ? scales_with_data(census, origin) : scales_without_data(census, origin);
  if (std::exchange(recipe.scales, cache.text) != cache.text) recipe.lifted.reset();
  if (recipe.max_error && !recipe.lifted && !samples_) {
    throw argument_error("keeping the error under {} takes calibration data to measure it on",
                         *recipe.max_error)
        .hint("give sample inputs with --calib FOLDER; a cache holds none");
  }
  write_cache(cache);
}

void Calibrator::announce(const Recipe& recipe) const {
  if (recipe.needs_scales() && Cache::parse(recipe.scales).is_invented())
    reporter_.warn(
        "the 8-bit scales are invented, so times are real but results are not; calibrate with --calib");
}

Cache Calibrator::scales_without_data(const Census& census, const Origin& origin) {
  const auto refusal = [](const std::string& subject, const std::string& reason) {
    return argument_error("{} {}, and there is no data to calibrate again on", subject, reason)
        .hint("give sample inputs with --calib FOLDER, and the cache as --calib-cache to have it renewed");
  };
  if (stored_) {
    const auto& [path, cache] = *stored_;
    if (const std::string reason = staleness_of(cache, origin); !reason.empty())
      throw refusal("the calibration cache is stale: it", reason).within(path.string());
    if (wishes_.method && !cache.provenance)
      reporter_.warn("the calibration method has no effect on a cache");
    report_match(cache, path.string(), census, reporter_);
    return cache;
  }
  if (!origin.recipe.scales.empty()) {
    Cache own = Cache::parse(origin.recipe.scales);
    if (const std::string reason = staleness_of(own, origin); !reason.empty())
      throw refusal("the engine's calibration", reason).within(origin.source.name);
    return own;
  }
  if (!wishes_.cache.empty()) {
    throw argument_error("the calibration cache is missing or empty, and there is no data to make it from")
        .within(wishes_.cache.string())
        .hint("give sample inputs with --calib FOLDER");
  }
  if (wishes_.may_invent_scales) return invented_scales(census, origin);
  throw argument_error(
      "8-bit precision needs scales, but the model is not quantised and there is no calibration data")
      .within(origin.source.name)
      .hint(
          "give --calib a folder of pictures or .npy files, a list of them, or a calibration cache; or use "
          "fp16");
}

Cache Calibrator::scales_with_data(const Census& census, const Origin& origin) {
  if (stored_) {
    const std::string path = stored_->path.string();
    const std::string reason = staleness_of(stored_->cache, origin);
    if (reason.empty()) {
      report_match(stored_->cache, path, census, reporter_);
      return stored_->cache;
    }
    if (may_write_) {
      reporter_.warn("{} is stale: it {}; calibrating again", path, reason);
    } else {
      reporter_.warn(
          "{} {}, so it is left as it is and the data is used; to use the cache, give it without data", path,
          reason);
    }
  }
  if (may_write_) require_writable_folder(wishes_.cache);
  if (Cache own = Cache::parse(origin.recipe.scales); staleness_of(own, origin).empty()) return own;
  // A callback's data is not known beforehand, and a plugin's code is in no digest.
  return wishes_.next_batch || !options_.plugins.empty() ? measure(census, origin).cache
                                                         : recall_or_measure(census, origin);
}

CalibrationMethod Calibrator::method_for(const Census& census, const Origin& origin) const {
  return wishes_.method.value_or(census.method_for(origin.recipe.precision));
}

Provenance Calibrator::provenance_of(const Census& census, const Origin& origin) {
  return {model_digest(origin.source), samples_->digest().str(),
          preparation_digest(origin.recipe, wishes_.pictures),
          method_text(method_for(census, origin), wishes_.percentile)};
}

Cache Calibrator::recall_or_measure(const Census& census, const Origin& origin) {
  constexpr int revision = 1;  // Raise it with any change to what a method makes of its data.
  const plan::Cache earlier_builds(cache_directory_of(options_));
  const auto [model, data, preparation, method] = provenance_of(census, origin);
  const Digest key = digest_of(fmt::format("scales {} {} {} {} {} {} {}", version(), revision,
                                           draft_options().device, model, data, preparation, method));
  if (const std::optional<Blob> stored = earlier_builds.find(key)) {
    reporter_.info("an earlier build calibrated this model on the same data, so its scales are used");
    return Cache::parse(stored->text());
  }
  Measurement found = measure(census, origin);
  // The next build must warn too.
  if (!found.has_warned) {
    earlier_builds.prepare(Reporter(draft_options()));
    earlier_builds.store(key, Blob::copy_of(found.cache.text));
  }
  return std::move(found.cache);
}

Calibrator::Measurement Calibrator::measure(const Census& census, const Origin& origin) {
  const Options options = draft_options();
  ObservedModel model(origin, census, options, reporter_);
  feed(
      [&](const calibration::Batch& batch) {
        model.run(batch);
        return true;
      },
      "calibrating");
  const passes::Ranges ranges =
      model.observer().ranges(method_for(census, origin), wishes_.percentile, threads_for(options_));
  const Provenance provenance = provenance_of(census, origin);
  reporter_.info("calibrated {} tensors by {} on {} sample{}, on {}", ranges.size(), provenance.method,
                 sample_count_, sample_count_ == 1 ? "" : "s", model.device());
  bool has_warned = model.has_overflowed();
  for (const std::string& name : census.factors) {
    if (!census.inputs.contains(name) || ranges.contains(name)) continue;
    reporter_.warn("input {} is zero throughout the calibration data", in_quotes(name));
    has_warned = true;
  }
  return {Cache::of(ranges, provenance), has_warned};
}

void Calibrator::feed(const std::function<bool(const calibration::Batch&)>& visit, std::string_view stage) {
  calibration::Batcher batcher(inputs_, first_axis_, visit);
  samples_->feed(batcher, stage);
  sample_count_ = batcher.finish();
  if (sample_count_ > 0) return;
  throw argument_error("the calibration data holds no samples")
      .hint("give at least one; an iterator that was used before has none left");
}

void Calibrator::for_each_batch(const std::function<bool(const Tensors&)>& visit, std::string_view stage) {
  feed([&](const calibration::Batch& batch) { return visit(batch.inputs()); }, stage);
}

void Calibrator::write_cache(const Cache& cache) {
  if (!may_write_ || cache.is_invented() ||
      (stored_ && stored_->path == wishes_.cache && stored_->cache.text == cache.text))
    return;
  write_file_atomically(wishes_.cache, std::array{Blob::copy_of(cache.text)});
  reporter_.info("wrote the calibration cache {}", wishes_.cache.string());
}

Options Calibrator::draft_options() const {
  return {.device = options_.architecture.empty() ? options_.device : "cpu",
          .threads = options_.threads,
          .cache_directory = options_.cache_directory,
          .on_log = ignore_log,
          .on_progress = options_.on_progress,
          .plugins = options_.plugins,
          .memory = options_.memory};
}

}  // namespace camshaft::engine
