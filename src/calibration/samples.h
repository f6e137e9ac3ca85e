// Calibration data, read afresh for each pass so that only a few samples are in memory at a time.
#pragma once

#include <memory>

#include "base/hash.h"
#include "calibration/batcher.h"
#include "calibration/listing.h"

namespace camshaft::calibration {

class Samples {
 public:
  virtual ~Samples() = default;

  /// Stands for the content, whatever its names and its order.
  virtual Digest digest() = 0;
  /// Adds all to `batcher`, unless that asks to stop. `stage` is for the progress bar.
  virtual void feed(Batcher& batcher, std::string_view stage) = 0;
};

std::unique_ptr<Samples> samples_in_files(Files files, Preprocessing pictures, int threads,
                                          const Reporter& reporter);

/// Asks for each batch once. If `is_read_again`, or the digest is needed first, they go to a temporary file.
std::unique_ptr<Samples> samples_from_callback(std::function<std::optional<Tensors>()> next_batch,
                                               bool is_read_again, const Reporter& reporter);

}  // namespace camshaft::calibration
