// The network's input, as a config and a model describe it between them.
#pragma once

#include "camshaft/video.h"
#include "cuda/kernels/crop_pixels.cuh"

namespace camshaft::video {

// With `largest_frame_side`, this keeps scaling exact in 32-bit integers.
constexpr int largest_input_side = 16384;

constexpr int largest_batch = 1024;
constexpr int most_classes = 100'000;

struct NetworkInput {
  std::string name;
  DType dtype = DType::f32;
  Canvas canvas = {};        // Without its means, which each device must point to.
  std::vector<float> means;  // Of `mean-file`, by row, column and channel.
  int batch = 1;             // The most crops in one run.
  bool has_fixed_batch = false;

  /// Throws, naming the key at fault, unless the model takes one batch of pictures that the config fits.
  static NetworkInput of(const Config& config, std::span<const Port> inputs);

  [[nodiscard]] std::vector<int64_t> shape(int64_t crops) const;
  /// The shape to run this many crops at. A fixed batch keeps what it last held in the places left over.
  [[nodiscard]] std::vector<int64_t> run_shape(size_t crops) const {
    return shape(has_fixed_batch ? batch : static_cast<int64_t>(crops));
  }
  [[nodiscard]] size_t crop_bytes() const {
    return size_of(dtype) * canvas.channels * canvas.height * canvas.width;
  }
};

}  // namespace camshaft::video
