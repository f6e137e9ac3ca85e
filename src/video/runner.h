#pragma once

#include "video/crop.h"
#include "video/network.h"

namespace camshaft::video {

/// A network's outputs, in the model's order.
using Outputs = std::vector<Tensor>;

/// Takes batches of crops through preprocessing and the network, on one device. Each of its slots holds the
/// outputs of one batch.
class Runner {
 public:
  static constexpr size_t slot_count = 2;

  virtual ~Runner() = default;

  /// Batches must come in the order of their crops. Device memory is read once `stream` has reached this
  /// point.
  virtual void start(size_t slot, std::span<const Crop> crops, Stream stream) = 0;
  /// The tensors are in host memory, and last until the slot is started again.
  virtual const Outputs& wait(size_t slot) = 0;
  /// Returns once nothing reads the frames any more, whatever has failed.
  virtual void abandon() = 0;
};

std::unique_ptr<Runner> make_host_runner(const Network& network, int threads);
/// Its kernel is kept in `cache_directory`, and then needs no NVRTC.
std::unique_ptr<Runner> make_device_runner(const Network& network,
                                           const std::filesystem::path& cache_directory);

}  // namespace camshaft::video
