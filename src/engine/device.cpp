#include "engine/device.h"

#include <algorithm>
#include <array>

#include "base/environment.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/parse.h"
#include "cpu/backend.h"

namespace camshaft::engine {
namespace {

namespace fs = std::filesystem;

constexpr int most_threads = 1024;

int thread_count(int asked) {
  if (asked < 0 || asked > most_threads) {
    throw argument_error("cannot use {} threads", asked)
        .hint(fmt::format("give 1 to {}, or 0 for one on each core", most_threads));
  }
  return asked == 0 ? available_cores() : asked;
}

/// The N of "cuda:N".
int ordinal_in(std::string_view device) {
  constexpr std::string_view prefix = "cuda:";
  if (device.starts_with(prefix)) {
    if (const std::optional<int> ordinal = parse_count<int>(device.substr(prefix.size()))) return *ordinal;
  }
  throw argument_error("there is no device {}", in_quotes(device)).hint("choose auto, cpu, cuda or cuda:N");
}

/// Whether the user would expect a GPU to be taken: there are signs of one, and it is not hidden on purpose.
bool seems_to_have_gpu() {
  const auto visible = environment_if_set("CUDA_VISIBLE_DEVICES");
  if (visible == "" || visible == "-1") return false;
  constexpr std::array signs = {"/dev/nvidiactl", "/dev/nvgpu", "/usr/lib/wsl/lib/libcuda.so.1"};
  std::error_code ignored;
  return std::ranges::any_of(signs, [&](const char* sign) { return fs::exists(sign, ignored); });
}

}  // namespace

fs::path cache_directory_of(const Options& options) {
  if (options.cache_directory) return *options.cache_directory;
  if (const auto chosen = environment_if_set("CAMSHAFT_CACHE")) return *chosen;
  if (const fs::path caches = environment("XDG_CACHE_HOME"); !caches.empty()) return caches / "camshaft";
  const fs::path home = environment("HOME");
  return home.empty() ? home : home / ".cache" / "camshaft";
}

DeviceChoice::DeviceChoice(const Options& options, KernelFamily newest_kernels, GpuAccess gpu)
    : reporter_(options),
      gpu_(std::move(gpu)),
      settings_{.architecture = options.architecture,
                .newest_kernels = newest_kernels,
                .threads = thread_count(options.threads),
                .cache_directory = cache_directory_of(options)},
      automatic_(options.device == "auto" && options.architecture.empty()) {
  if (automatic_) return;
  wanted_ = options.device == "cpu" ? Wanted::cpu : Wanted::gpu;
  if (is_cpu() && !options.architecture.empty()) {
    throw argument_error("the device is the CPU, but {} is a GPU architecture",
                         in_quotes(options.architecture))
        .hint("leave out one or the other");
  }
  if (!is_cpu() && options.device != "cuda" && options.device != "auto")
    settings_.ordinal = ordinal_in(options.device);
}

std::shared_ptr<const plan::Backend> DeviceChoice::for_restoring() {
  try {
    if (!backend_ && !is_cpu()) backend_ = gpu_.make_backend(settings_);
  } catch (const Error& error) {
    do_without_gpu(error, seems_to_have_gpu());
  }
  if (!backend_) backend_ = cpu::make_backend(settings_.threads);
  return backend_;
}

std::shared_ptr<const plan::Backend> DeviceChoice::for_compiling() {
  for_restoring();
  try {
    // The check needs the driver, which a named architecture does without; compiling reports that case.
    if (!is_cpu() && settings_.architecture.empty()) gpu_.require_compiler();
  } catch (const Error& error) {
    do_without_gpu(error, true);
  }
  return for_restoring();
}

void DeviceChoice::announce() const {
  if (automatic_) reporter_.info("using {} ({})", backend_->device().id, backend_->device().name);
}

void DeviceChoice::do_without_gpu(const Error& reason, bool gpu_is_present) {
  if (reason.kind() != Error::Kind::device || !settings_.architecture.empty()) throw Error(reason);
  const std::string_view text = reason.what();
  if (!automatic_) throw device_error("{}", text).hint("to do without a GPU, choose the device cpu or auto");
  if (gpu_is_present) {
    reporter_.warn("the GPU cannot be used, so the CPU will be: {}", text);
  } else {
    reporter_.info("no GPU: {}", text.substr(0, text.find('\n')));
  }
  wanted_ = Wanted::cpu;
  backend_.reset();
}

}  // namespace camshaft::engine
