#include "video/engine_store.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/builder.h"
#include "engine/container.h"
#include "engine/device.h"
#include "engine/model_digest.h"
#include "engine/state.h"
#include "video/build_options.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

namespace fs = std::filesystem;

/// Lets one process at a time build a model, so that the others can reuse its engine. It locks the model's
/// own file, which leaves nothing behind. Where that cannot be done, saving is still atomic.
class BuildTurn {
 public:
  BuildTurn(const fs::path& model, const Reporter& reporter)
      : file_(std::fopen(model.c_str(), "re"), std::fclose) {
    if (!is_taken()) return;
    reporter.info("waiting for another process that is building {}", model.string());
    do {
      reporter.progress("waiting for another build", 0, 1);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    } while (is_taken());
    reporter.progress("waiting for another build", 1, 1);
  }

 private:
  [[nodiscard]] bool is_taken() const {
    return file_ && flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

bool is_present(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(path, unknown);
}

std::string first_line_of(const Error& error) {
  std::string text = error.what();
  if (const size_t place = text.find(":\n  "); place != std::string::npos) text.erase(0, place + 4);
  return text.substr(0, text.find('\n'));
}

/// Why an engine must not be written at `path`, or "". TensorRT's own engine may lie there, and is not ours
/// to lose.
std::string objection_to_writing(const fs::path& path) {
  try {
    if (is_present(path)) {
      const Blob content = map_file(path);
      if (content.size() > 0 && !engine::looks_like_engine(content))
        return "is not Camshaft's engine, and is left as it is";
      if (access(path.c_str(), W_OK) != 0) return "is read-only";
    }
  } catch (const Error& error) {
    return fmt::format("cannot be used ({})", first_line_of(error));
  }
  fs::path folder = fs::absolute(path).parent_path();
  while (!is_present(folder) && folder.has_relative_path()) folder = folder.parent_path();
  return access(folder.c_str(), W_OK) == 0 ? "" : "is in a read-only folder";
}

class EngineStore {
 public:
  EngineStore(const Config& config, const NetworkInput& input, const onnx::Source& model, Options options)
      : config_(config),
        input_(input),
        model_(model),
        model_digest_(engine::model_digest(model)),
        reporter_(options),
        options_(std::move(options)),
        named_(config.engine_file) {
    if (named_.empty()) {
      named_ = fmt::format("{}_b{}_gpu{}_{}.engine", config.onnx_file.string(), input.batch, config.gpu_id,
                           name_of(*options_.precision));
    }
    unwritable_ = objection_to_writing(named_);
    places_ = {named_};
    const fs::path cache_directory = engine::cache_directory_of(options_);
    if (cache_directory.empty()) return;
    const std::string whole_path = fs::absolute(named_).lexically_normal();
    const fs::path cached = cache_directory / "engines" / (digest_of(whole_path).str() + ".engine");
    places_.insert(unwritable_.empty() ? places_.end() : places_.begin(), cached);
  }

  [[nodiscard]] std::optional<Engine> load_current() const {
    for (const fs::path& path : places_) {
      // What is compared is what is loaded, though another config may save under the same name meanwhile.
      auto [file, objection] = examine(path);
      if (!objection.empty()) continue;
      Options options = options_;
      options.calibration = {};  // It has just been compared.
      Engine engine = engine::Builder(std::move(file), options).load();
      // Loading has said why, if it had to tune again. The CPU's plans are never stored.
      if (engine.device() != "cpu" && !engine.state().stored_plan) {
        save(engine);
      } else {
        reporter_.info("reusing the engine {}", path.string());
      }
      return engine;
    }
    return std::nullopt;
  }

  [[nodiscard]] Engine engine() const {
    if (std::optional<Engine> saved = load_current()) return *saved;
    const BuildTurn turn(config_.onnx_file, reporter_);
    if (std::optional<Engine> saved = load_current()) return *saved;
    const auto former = std::ranges::find_if(places_, is_present);
    if (former == places_.end()) {
      reporter_.info("building the engine from {}, because {} does not exist yet", config_.onnx_file.string(),
                     named_.string());
    } else {
      reporter_.info("rebuilding the engine from {}, because {} {}", config_.onnx_file.string(),
                     former->string(), examine(*former).second);
    }
    check_layer_names(config_, model_, options_);
    Engine built = build(config_.onnx_file, options_);
    save(built);
    return built;
  }

 private:
  /// The file at `path`, and why it is not the engine that the config asks for, or "".
  [[nodiscard]] std::pair<engine::ModelFile, std::string> examine(const fs::path& path) const {
    engine::ModelFile file;
    try {
      file = engine::read_model_file(path, engine::Accept::engine, reporter_);
    } catch (const Error& error) {
      return {engine::ModelFile(), fmt::format("cannot be loaded ({})", first_line_of(error))};
    }
    std::string objection = objection_to(file.origin);
    return {std::move(file), std::move(objection)};
  }

  [[nodiscard]] std::string objection_to(const engine::Origin& origin) const {
    if (engine::model_digest(origin.source) != model_digest_)
      return "was built from another model: the ONNX file has changed";
    const engine::Recipe& stored = origin.recipe;
    engine::Recipe wanted = stored.with(options_);
    wanted.layer_precisions = options_.layer_precisions;
    const auto shape = stored.shapes.find(input_.name);
    if (shape != stored.shapes.end() && !shape->second.most.empty() && shape->second.most[0] != input_.batch)
      return fmt::format("was built for batch size {}, not {}", shape->second.most[0], input_.batch);
    if (const std::vector<std::string> differences = stored.differences(wanted, {}); !differences.empty())
      return "was built with " + join(differences, ", and ");
    if (stored.needs_scales() && calibration::Cache::parse(stored.scales).is_invented())
      return "has invented scales, which serve only for timing";
    return engine::Calibrator(options_).objection_to_scales(origin);
  }

  void save(const Engine& engine) const {
    std::string failure = unwritable_;
    for (const fs::path& path : places_) {
      if (path == named_ && !unwritable_.empty()) continue;
      try {
        std::error_code ignored;
        fs::create_directories(path.parent_path(), ignored);
        engine.save(path);
      } catch (const Error& error) {
        if (failure.empty()) failure = fmt::format("cannot be written ({})", first_line_of(error));
        continue;
      }
      if (path != named_)
        reporter_.warn("{} {}; the engine is kept in the cache instead", named_.string(), failure);
      reporter_.info("saved the engine as {}", path.string());
      return;
    }
    reporter_.warn(
        "{} {}, and the cache cannot take the engine either, so the next start will build it again",
        named_.string(), failure);
  }

  const Config& config_;
  const NetworkInput& input_;
  const onnx::Source& model_;
  std::string model_digest_;
  Reporter reporter_;
  Options options_;
  fs::path named_;
  std::string unwritable_;        // Why `named_` is, or "".
  std::vector<fs::path> places_;  // It and the cache's stand-in for it, the one to write first.
};

}  // namespace

Engine current_engine(const Config& config, const NetworkInput& input, Options options) {
  const Reporter reporter(options);
  const onnx::Source model =
      engine::read_model_file(config.onnx_file, engine::Accept::engine_or_onnx, reporter).origin.source;
  const auto [wanted, missing_scales] = build_options(config, input, model, std::move(options));
  const EngineStore store(config, input, model, wanted);
  if (missing_scales.empty()) return store.engine();
  // An engine holds its scales, so one that was calibrated earlier or elsewhere is not lost to FP16.
  if (std::optional<Engine> saved = store.load_current()) return *saved;
  reporter.warn("{}", missing_scales);
  return EngineStore(config, input, model, with_fp16_for_int8(wanted)).engine();
}

}  // namespace camshaft::video
