#pragma once

#include "video/decoder.h"
#include "video/labels.h"

namespace camshaft::video {

/// Turns the outputs of a batch into findings.
class Interpreter {
 public:
  /// `custom_parser` is null if the config names none.
  Interpreter(const DecoderSetup& setup, void* custom_parser, int threads, const Reporter& reporter);

  /// `rows` is the size of the batch that ran, which may have places to spare.
  void add_findings(std::span<const Crop> crops, const Outputs& batch, int64_t rows);
  void clear(std::span<Findings> findings) const;

 private:
  [[nodiscard]] int threads_for(size_t scores) const;
  [[nodiscard]] Outputs outputs_of(const Outputs& batch, int64_t row, int64_t rows) const;
  void add_detections(std::span<const Crop> crops, std::span<const Outputs> outputs);
  void add_objects(const Crop& crop, std::span<const Candidate> boxes) const;
  void add_classifications(const Crop& crop, const Outputs& outputs) const;
  void add_raw_outputs(const Crop& crop, const Outputs& outputs) const;
  [[nodiscard]] std::string label_of(int attribute, int class_id) const;

  const Config& config_;
  std::vector<Port> ports_;
  Axis batch_axis_;
  Labels labels_;  // By attribute and class.
  BoxDecoder decode_boxes_;
  ClassDecoder decode_classes_;
  int threads_;
  size_t recent_candidates_ = 0;  // In the last batch.
};

}  // namespace camshaft::video
