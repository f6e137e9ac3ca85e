#pragma once

#include "engine/calibrator.h"
#include "engine/compiler.h"
#include "engine/device.h"
#include "engine/state.h"
#include "onnx/import.h"
#include "plugin/plugins.h"

namespace camshaft::engine {

/// Makes one engine of one file.
class Builder {
 public:
  Builder(const std::filesystem::path& path, Accept accept, const Options& options, GpuAccess gpu = {});
  Builder(ModelFile file, const Options& options, GpuAccess gpu = {});

  /// Compiles the model, whatever plan the file holds.
  Engine build() &&;
  /// Restores the file's plan if it suits; otherwise says why not, and compiles.
  Engine load() &&;
  /// Compiles the model with a size for each open axis, once it is clear that it can take such `inputs`.
  std::shared_ptr<const Engine::State> build_untied(std::span<const GivenType> inputs) &&;
  /// Compiles the model under the recipe as it stands, whose scales and patterns may be those of a larger
  /// one.
  Engine build_as_settled() &&;
  /// A throwaway engine: the model as `change` leaves it, under the recipe as it stands, with nothing timed.
  Engine build_draft(const std::function<void(onnx::Imported&)>& change) &&;

 private:
  /// Why the options rule out the file's plan, or nothing.
  [[nodiscard]] std::string objection_to_options() const;
  /// The same for the memory that the file's plan takes.
  [[nodiscard]] std::string objection_to_memory() const;
  /// Why the file's plan cannot be used, which may go without saying, or nothing if it is now restored.
  std::optional<std::string> try_restoring();
  /// Imports the model again, and gives its segments the restored plans. False if they are not the same ones.
  bool restore_program();
  [[nodiscard]] onnx::Imported import_model(const Reporter& reporter,
                                            onnx::Axes axes = onnx::Axes::tied_by_name) const;
  /// Gives the recipe what must be found out from calibration data: scales, and the layers to lift.
  void settle_precisions(onnx::Imported& model);
  [[nodiscard]] std::shared_ptr<const Compiler> make_compiler() const;
  /// Takes the back end, and sees how much memory it has before anything of ours is on it.
  void settle_on(std::shared_ptr<const plan::Backend> backend);
  /// Logs the device, and whatever will not run on it as asked. Throws if a plugin cannot run there at all.
  void announce() const;
  /// `held` is as for `Budget::hold_on_host`.
  void compile(onnx::Imported imported, size_t held = 0);
  void compile(Graph graph);
  void compile(flow::Program program, flow::Interface interface);
  /// Once the summary lists its segments.
  void adopt(flow::Program program, flow::Interface interface);
  std::shared_ptr<const Engine::State> finish();

  const Options& options_;
  Reporter reporter_;
  Calibrator calibrator_{options_};
  ModelFile file_;
  Engine::State state_;
  DeviceChoice device_;
  Budget budget_;
  std::shared_ptr<const plugin::Plugins> plugins_;
};

}  // namespace camshaft::engine
