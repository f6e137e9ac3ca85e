#include "engine/observed_model.h"

#include "base/error.h"
#include "engine/builder.h"

namespace camshaft::engine {

ObservedModel::ObservedModel(Origin origin, calibration::Census census, const Options& options,
                             Reporter reporter)
    : origin_(std::move(origin)),
      options_(options),
      reporter_(std::move(reporter)),
      observer_(std::move(census)) {
  origin_.recipe.layer_precisions.clear();
  origin_.recipe.max_error.reset();
  origin_.recipe.lifted.reset();
  origin_.recipe.scales.clear();
}

void ObservedModel::compile(Precision precision) {
  context_.reset();  // The two need not fit in memory together.
  origin_.recipe.precision = precision;
  const Engine engine =
      Builder({.origin = origin_, .is_engine = true}, options_).build_draft([&](onnx::Imported& model) {
        observer_.attach(model);
      });
  device_ = engine.device();
  is_narrow_ = engine.precision() != Precision::fp32;
  context_ = engine.create_context();
}

std::optional<ObservedModel::Fault> ObservedModel::observe(const calibration::Batch& batch) {
  const Tensors inputs = batch.inputs();
  try {
    return observer_.finish_run(context_->run_data({inputs.begin(), inputs.end()}));
  } catch (Error& error) {
    if (error.kind() != Error::Kind::cancelled) error.within(batch.samples[0].source);
    throw;
  }
}

void ObservedModel::run(const calibration::Batch& batch) {
  if (!context_) compile(Precision::fp16);
  std::optional<Fault> fault = observe(batch);
  if (fault && is_narrow_ && !batch.samples[0].tensors.contains(fault->tensor)) {
    const std::string tensor = fault->tensor;
    compile(Precision::fp32);
    fault = observe(batch);
    if (!fault) {
      has_overflowed_ = true;
      reporter_.warn(
          "tensor {} leaves FP16's range for {}, so calibration goes on in FP32; the layers around it may "
          "need --layer-precision PATTERN=fp32",
          in_quotes(tensor), batch.samples[0].source);
    }
  }
  if (!fault) return;

  size_t culprit = 0;
  while (culprit + 1 < batch.samples.size() && !observe(batch.of_only(culprit))) ++culprit;
  const bool is_input = batch.samples[0].tensors.contains(fault->tensor);
  throw argument_error("this calibration sample {} {} in {} {}", is_input ? "has" : "yields",
                       fault->is_nan ? "NaN" : "an infinity", is_input ? "input" : "tensor",
                       in_quotes(fault->tensor))
      .within(batch.samples[culprit].source)
      .hint("prepare the samples exactly as for inference, or leave this one out");
}

}  // namespace camshaft::engine
