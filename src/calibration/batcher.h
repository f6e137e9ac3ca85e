// Cuts arrays into samples, and joins those into the batches that a model takes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "camshaft/engine.h"
#include "ir/dim.h"
#include "media/arrays.h"

namespace camshaft::calibration {

struct Sample {
  std::string source;  // Such as a file's path.
  Tensors tensors;
};

struct Batch {
  std::vector<Sample> samples;
  size_t size = 1;  // Where the samples are fewer, they repeat.

  [[nodiscard]] Tensors inputs() const;
  /// As large, but all of one sample.
  [[nodiscard]] Batch of_only(size_t sample) const { return {{samples[sample]}, size}; }
};

/// Returns false to stop.
using BatchVisitor = std::function<bool(const Batch&)>;

class Batcher {
 public:
  /// `first_axis` is the sizes that the first input's first axis may have.
  Batcher(std::vector<Port> inputs, Interval first_axis, BatchVisitor visit);

  /// The model's one input, as it takes a single picture at its usual sizes.
  [[nodiscard]] Port picture_input() const;

  /// Each array is one sample, or many along leading axes. False once the visitor has asked to stop.
  /// `on_sample` gets the number of them that are done, and their total.
  bool add(const std::string& source, const media::Arrays& arrays,
           const std::function<void(size_t, size_t)>& on_sample);
  /// Gives the number of samples.
  size_t finish();

 private:
  class Stack;

  [[nodiscard]] std::vector<Stack> open_stacks(const media::Arrays& arrays) const;
  [[nodiscard]] bool is_full(bool array_has_ended) const;
  bool flush();

  std::vector<Port> inputs_;
  bool has_batch_axis_;
  bool keeps_arrays_whole_ = false;  // That axis is open, and only presumably a batch.
  size_t least_ = 1;
  size_t usual_ = 1;
  BatchVisitor visit_;
  std::vector<Sample> pending_;
  size_t count_ = 0;
};

}  // namespace camshaft::calibration
