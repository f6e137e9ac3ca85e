#include "video/interpreter.h"

#include <algorithm>

#include "base/text.h"
#include "cpu/threads.h"
#include "video/cluster.h"
#include "video/custom_parser.h"
#include "video/setting.h"

namespace camshaft::video {
namespace {

/// A count of boxes, say, can equal the batch's size by chance.
bool may_start_with(const Port& output, const Axis& batch) {
  if (output.axes.empty()) return false;
  const Axis& first = output.axes[0];
  return first.size >= 0 ? first.size == batch.size : !output.is_measured || first.name == batch.name;
}

void check_outputs(const DecoderSetup& setup, const Reporter& reporter) {
  for (const Port& port : setup.outputs) {
    if (port.is_sequence || port.is_optional)
      throw model_error("output {} is {}, not a tensor", in_quotes(port.name), describe(port))
          .within(place_of(setup.config, "onnx-file"));
  }
  for (const std::string& name : setup.config.output_names) {
    if (std::ranges::count(setup.outputs, name, &Port::name) == 0)
      reporter.warn("{}: the model has no output {}", place_of(setup.config, "output-blob-names"),
                    in_quotes(name));
  }
}

bool is_wanted(const Box& box, const ClassAttributes& attributes, const Frame& frame) {
  const auto lowest = static_cast<float>(frame.height - attributes.roi_bottom_offset);
  return admits(attributes.detected, box) && box.top >= static_cast<float>(attributes.roi_top_offset) &&
         (attributes.roi_bottom_offset <= 0 || box.top + box.height <= lowest);
}

}  // namespace

Interpreter::Interpreter(const DecoderSetup& setup, void* custom_parser, int threads,
                         const Reporter& reporter)
    : config_(setup.config),
      ports_(setup.outputs.begin(), setup.outputs.end()),
      batch_axis_(setup.batch),
      labels_(labels_for(config_, ports_, reporter)),
      threads_(custom_parser != nullptr ? 1 : threads) {
  check_outputs(setup, reporter);
  if (config_.network_type == NetworkType::detector) {
    decode_boxes_ = custom_parser != nullptr ? custom_box_decoder(custom_parser, setup)
                                             : make_box_decoder(setup, reporter);
  } else if (config_.network_type == NetworkType::classifier) {
    decode_classes_ =
        custom_parser != nullptr ? custom_class_decoder(custom_parser, setup) : make_class_decoder(setup);
  }
}

void Interpreter::add_findings(std::span<const Crop> crops, const Outputs& batch, int64_t rows) {
  std::vector<Outputs> outputs;
  for (size_t k = 0; k < crops.size(); ++k)
    outputs.push_back(outputs_of(batch, static_cast<int64_t>(k), rows));
  if (decode_boxes_) add_detections(crops, outputs);
  for (size_t k = 0; k < crops.size(); ++k) {
    if (decode_classes_) add_classifications(crops[k], outputs[k]);
    if (config_.output_tensors || config_.network_type == NetworkType::raw)
      add_raw_outputs(crops[k], outputs[k]);
  }
}

Outputs Interpreter::outputs_of(const Outputs& batch, int64_t row, int64_t rows) const {
  Outputs outputs;
  for (const Tensor& whole : batch) {
    const Port& port = ports_[outputs.size()];
    const std::vector<int64_t>& shape = whole.shape();
    if (!shape.empty() && shape[0] == rows && may_start_with(port, batch_axis_)) {
      outputs.push_back(Tensor::borrow(whole.dtype(), {shape.begin() + 1, shape.end()},
                                       whole.data() + whole.bytes() / rows * row));
    } else if (rows == 1) {
      outputs.push_back(whole);
    } else {
      throw model_error("output {} is {} for a batch of {}, so it cannot be shared out", in_quotes(port.name),
                        describe(whole), rows)
          .within(place_of(config_, "batch-size"))
          .hint("set batch-size=1, or export the model with the batch as each output's first axis");
    }
  }
  return outputs;
}

void Interpreter::clear(std::span<Findings> findings) const {
  cpu::share_out(threads_for(0), std::ssize(findings), [&](cpu::Range share, int /*thread*/) {
    for (Findings& one : findings.subspan(share.begin, share.size())) {
      one.objects.clear();
      one.raw.clear();
    }
  });
}

/// Threads spin for a while after their work, so they are woken only for about a fifth of a millisecond's.
int Interpreter::threads_for(size_t scores) const {
  constexpr size_t cycles_per_candidate = 200;
  constexpr size_t cycles_worth_sharing = 600'000;
  return cycles_per_candidate * recent_candidates_ + scores > cycles_worth_sharing ? threads_ : 1;
}

void Interpreter::add_detections(std::span<const Crop> crops, std::span<const Outputs> outputs) {
  struct Result {
    size_t candidates = 0;
    std::vector<Candidate> boxes;
    std::exception_ptr failure;
  };
  std::vector<Result> results(crops.size());
  const auto detect = [&](cpu::Range share, int /*thread*/) {
    for (int64_t k = share.begin; k < share.end; ++k) {
      auto& [candidates, boxes, failure] = results[k];
      try {
        boxes = decode_boxes_(outputs[k]);
        candidates = boxes.size();
        cluster(boxes, config_);
        if (!config_.on_objects)
          add_objects(crops[k], boxes);  // Only a whole frame has its findings to itself.
      } catch (...) {
        failure = std::current_exception();
      }
    }
  };
  cpu::share_out(threads_for(crops.size() * outputs[0][0].size()), std::ssize(crops), detect);

  recent_candidates_ = 0;
  for (size_t k = 0; k < crops.size(); ++k) {
    if (results[k].failure) std::rethrow_exception(results[k].failure);
    recent_candidates_ += results[k].candidates;
    if (config_.on_objects) add_objects(crops[k], results[k].boxes);
  }
}

void Interpreter::add_objects(const Crop& crop, std::span<const Candidate> boxes) const {
  std::vector<Object>& objects = crop.findings->objects;
  if (objects.empty()) objects.reserve(boxes.size());
  for (auto candidate = boxes.begin(); candidate != boxes.end();) {
    const int class_id = candidate->class_id;
    const ClassAttributes& attributes = config_.attributes_of(class_id);
    const Object model = {.stage_id = config_.unique_id,
                          .class_id = class_id,
                          .label = label_of(0, class_id),
                          .parent = crop.object,
                          .border_color = attributes.border_color,
                          .background_color = attributes.background_color};
    for (; candidate != boxes.end() && candidate->class_id == class_id; ++candidate) {
      const std::optional<Box> box = crop.box_in_frame(*candidate);
      if (!box || !is_wanted(*box, attributes, crop.frame)) continue;
      Object& object = objects.emplace_back(model);
      object.confidence = candidate->score;
      object.box = *box;
    }
  }
}

void Interpreter::add_classifications(const Crop& crop, const Outputs& outputs) const {
  std::vector<Classification> found = decode_classes_(outputs);
  if (found.empty()) return;
  std::vector<Object>& objects = crop.findings->objects;
  if (!crop.object) objects.push_back({.stage_id = config_.unique_id, .box = crop.bounds});
  Object& object = objects.at(crop.object.value_or(objects.size() - 1));
  for (Classification& classification : found) {
    classification.stage_id = config_.unique_id;
    if (classification.label.empty())
      classification.label = label_of(classification.attribute, classification.class_id);
    object.classifications.push_back(std::move(classification));
  }
}

void Interpreter::add_raw_outputs(const Crop& crop, const Outputs& outputs) const {
  RawOutputs raw = {.stage_id = config_.unique_id};
  for (size_t port = 0; port < outputs.size(); ++port) {
    Tensor copy(outputs[port].dtype(), outputs[port].shape());
    std::copy_n(outputs[port].data(), copy.bytes(), copy.data());
    raw.tensors[ports_[port].name] = std::move(copy);
  }
  (crop.object ? crop.findings->objects.at(*crop.object).raw : crop.findings->raw).push_back(std::move(raw));
}

std::string Interpreter::label_of(int attribute, int class_id) const {
  const auto line = static_cast<size_t>(attribute);
  const auto field = static_cast<size_t>(class_id);
  return line < labels_.size() && field < labels_[line].size() ? labels_[line][field] : "";
}

}  // namespace camshaft::video
