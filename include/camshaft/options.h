#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "camshaft/calibration.h"
#include "camshaft/progress.h"

#pragma GCC visibility push(default)
namespace camshaft {

enum class Precision : uint8_t {
  fp32,  ///< True FP32 throughout.
  fp16,  ///< FP16 tensors and tensor-core operands; sums and fused arithmetic stay FP32.
  tf32,  ///< FP32 tensors, rounded to TF32 for the tensor cores.
  bf16,  ///< As `fp16`, with FP32's range and fewer digits.
  int8,  ///< 8-bit integer products where they are accurate and faster, and otherwise as `fp16`.
  fp8,   ///< The same with 8-bit floats (E4M3).
};

std::string_view name_of(Precision precision);
Precision parse_precision(std::string_view text);

/// The GPU's ways to multiply matrices, oldest first.
enum class KernelFamily : uint8_t {
  plain,  ///< Ordinary CUDA arithmetic.
  mma,    ///< Tensor cores through `mma.sync`, on every supported GPU.
  wgmma,  ///< Hopper's tensor cores, fed by TMA.
};

std::string_view name_of(KernelFamily family);
KernelFamily parse_kernel_family(std::string_view text);

/// The sizes that one input will have. An axis whose least and most agree is baked into the kernels.
struct ShapeRange {
  std::vector<int64_t> least;
  std::vector<int64_t> usual;  ///< What the engine is tuned for.
  std::vector<int64_t> most;

  static ShapeRange fixed(const std::vector<int64_t>& shape) { return {shape, shape, shape}; }
  /// Reads "1x3x224x224" or "1..8..32x3x224x224".
  static ShapeRange parse(std::string_view text);

  bool operator==(const ShapeRange&) const = default;
};

/// The precision of the ONNX nodes whose names match `pattern`, in which `*` stands for any text.
struct LayerPrecision {
  std::string pattern;
  Precision precision = Precision::fp16;

  /// Reads "/model.22/*=fp16".
  static LayerPrecision parse(std::string_view text);

  bool operator==(const LayerPrecision&) const = default;
};

/// Reads a number of bytes, such as "512MiB" or "1.5GB".
size_t parse_bytes(std::string_view text);

/// How to build or load an engine. On loading, whatever is left unset comes from the engine file.
struct Options {
  /// "auto" (the GPU if there is one), "cpu", "cuda" or "cuda:N".
  std::string device = "auto";
  /// FP32 unless set.
  std::optional<Precision> precision;
  /// Sizes by input name. Axes that the model leaves open and that are not fixed here stay open.
  std::map<std::string, ShapeRange> shapes;
  /// The newest kernel family that may be used; any, unless set.
  std::optional<KernelFamily> newest_kernels;
  /// Plans for a GPU that is not here, such as "sm_87": tactics are chosen by estimate, and the engine can be
  /// saved and inspected but not run.
  std::string architecture;
  /// Threads for running on the CPU and for compiling kernels; 0 means one for each core.
  int threads = 0;
  /// Where timings and kernel binaries are kept between builds; an empty path keeps none. Unless set:
  /// `$CAMSHAFT_CACHE`, else `camshaft` under `$XDG_CACHE_HOME` or `~/.cache`.
  std::optional<std::filesystem::path> cache_directory;
  /// Stored in the engine file, along with the model's own metadata.
  std::map<std::string, std::string> metadata;

  /// Unless set, warnings go to stderr. The two callbacks run on the calling thread.
  std::function<void(Severity, std::string_view)> on_log;
  /// Return false to stop the build with `Error::Kind::cancelled`.
  std::function<bool(const Progress&)> on_progress;

  /// Shared libraries that provide operators. Loading an engine that uses one needs it too.
  std::vector<std::filesystem::path> plugins;

  /// For `Precision::int8` and `Precision::fp8`.
  Calibration calibration;
  /// Lifts the fewest layers out of 8 bits that keep each output's relative error on the calibration data
  /// under this.
  std::optional<double> max_error;
  /// Exceptions to `precision`. Where several match a node, the last counts.
  std::vector<LayerPrecision> layer_precisions;

  /// The most bytes to allocate on the device, while building and in one context. Unless set, what is free.
  std::optional<size_t> memory;
};

}  // namespace camshaft
#pragma GCC visibility pop
