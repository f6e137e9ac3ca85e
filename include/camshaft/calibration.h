#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

#include "camshaft/preprocessing.h"
#include "camshaft/tensor.h"

#pragma GCC visibility push(default)
namespace camshaft {

/// How a tensor's range is chosen from the values seen in it.
enum class CalibrationMethod : uint8_t {
  min_max,     ///< The largest magnitude.
  entropy,     ///< The range that changes their distribution least.
  percentile,  ///< The range that holds a given share of them.
  mse,         ///< The range with the least squared error.
};

std::string_view name_of(CalibrationMethod method);
CalibrationMethod parse_calibration_method(std::string_view text);

/// Where INT8 and FP8 get their scales, for a model that is not quantised already.
struct Calibration {
  /// A folder of pictures or of `.npy` or `.npz` files, a text file that lists them, or a calibration cache.
  /// Its content tells which.
  std::filesystem::path source;
  /// In place of `source`: the model's inputs, batch by batch, and then nothing. It is called on the calling
  /// thread, and the data is asked for only once.
  std::function<std::optional<Tensors>()> next_batch;
  /// Read if it suits the model and the data, and written otherwise.
  std::filesystem::path cache;

  std::optional<CalibrationMethod> method;
  double percentile = 99.99;
  Preprocessing pictures;
  /// With no data and no cache, make scales up and warn. The engine is then good for timing alone.
  bool may_invent_scales = false;
};

}  // namespace camshaft
#pragma GCC visibility pop
