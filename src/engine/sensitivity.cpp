#include "engine/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"

namespace camshaft::engine {
namespace {

using LayerNames = std::vector<std::string>;

/// Layers are ranked on this many batches. What is decided is measured on all.
constexpr size_t batches_to_rank_by = 8;
constexpr size_t every_batch = SIZE_MAX;

/// How far one output lies from what was expected, over any number of batches.
class Deviation {
 public:
  /// A tensor of another shape, such as a list of other detections, counts as wholly wrong.
  void add(const Tensor& got, const Tensor& expected) {
    const Tensor wanted = expected.converted(DType::f64);
    const Tensor found = got.converted(DType::f64);
    const std::span<const double> values = found.values<double>();
    const bool is_comparable = got.shape() == expected.shape();
    if (!is_comparable) {
      for (const double value : values) squared_error_ += value * value;
    }
    for (size_t k = 0; const double value : wanted.values<double>()) {
      const double other = is_comparable ? values[k++] : 0;
      if (!std::isfinite(value)) continue;
      squared_error_ += (other - value) * (other - value);
      squared_norm_ += value * value;
    }
  }

  [[nodiscard]] double relative() const {
    if (std::isnan(squared_error_)) return std::numeric_limits<double>::infinity();
    return squared_error_ > 0 ? std::sqrt(squared_error_ / squared_norm_) : 0;
  }

 private:
  double squared_error_ = 0;
  double squared_norm_ = 0;
};

Sequence tensors_in(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return {*tensor};
  const auto* sequence = std::get_if<Sequence>(&datum);
  return sequence != nullptr ? *sequence : Sequence();
}

struct WorstOutput {
  double error = 0;
  std::string name;
};

/// Holds engines to the FP32 one.
class Gauge {
 public:
  Gauge(const Recipe& recipe, const Trials& trials)
      : trials_(trials), reference_(trials.build(in_fp32(recipe)).create_context()) {}

  WorstOutput measure(const Engine& engine, size_t most_batches) {
    Context context = engine.create_context();
    std::map<std::string, Deviation> deviations;
    size_t batch = 0;
    const auto compare = [&](const Tensors& tensors) {
      const Data inputs(tensors.begin(), tensors.end());
      const Data expected = expected_of(inputs, batch);
      for (const auto& [name, datum] : context.run_data(inputs)) {
        Sequence got = tensors_in(datum);
        Sequence wanted = tensors_in(expected.at(name));
        got.resize(std::max(got.size(), wanted.size()));
        wanted.resize(got.size());
        for (size_t k = 0; k < got.size(); ++k) deviations[name].add(got[k], wanted[k]);
      }
      return ++batch < most_batches;
    };
    trials_.for_each_batch(compare, fmt::format("measuring sensitivity, trial {}", ++count_));

    // Indices and labels have no error to speak of, so they count only where there is nothing else.
    const auto holds_floats = [](const Port& port) { return is_float(port.dtype); };
    const bool has_floats = std::ranges::any_of(engine.outputs(), holds_floats);
    WorstOutput worst;
    for (const Port& port : engine.outputs()) {
      const double error = deviations[port.name].relative();
      if ((holds_floats(port) || !has_floats) && error >= worst.error) worst = {error, port.name};
    }
    return worst;
  }

 private:
  static Recipe in_fp32(Recipe recipe) {
    recipe.precision = Precision::fp32;
    recipe.layer_precisions.clear();
    return recipe;
  }

  /// Only the first few are kept, so that memory does not grow with the data.
  Data expected_of(const Data& inputs, size_t batch) {
    if (batch < kept_.size()) return kept_[batch];
    Data outputs = reference_.run_data(inputs);
    if (batch < batches_to_rank_by) kept_.push_back(outputs);
    return outputs;
  }

  const Trials& trials_;
  Context reference_;
  std::vector<Data> kept_;
  int count_ = 0;
};

/// A name for each layer that multiplies in 8 bits. Convolutions that were summed into one step are one
/// layer, but matrix products that run side by side can be lifted one by one.
LayerNames layers_in_8_bits(const Engine& engine, const std::set<std::string>& products) {
  LayerNames layers;
  for (const StepInfo& step : engine.steps()) {
    const bool multiplies = step.operation == "Conv" || step.operation == "MatMul";
    if (!multiplies || (step.precision != "int8" && step.precision != "fp8")) continue;
    for (const std::string& name : step.nodes) {
      if (!products.contains(name)) continue;
      if (std::ranges::count(layers, name) == 0) layers.push_back(name);
      if (step.operation == "Conv") break;
    }
  }
  return layers;
}

class LiftSearch {
 public:
  LiftSearch(const Recipe& recipe, const Trials& trials, const Reporter& reporter)
      : recipe_(recipe),
        limit_(recipe.max_error.value()),
        trials_(trials),
        reporter_(reporter),
        gauge_(recipe, trials) {}

  LayerNames run(const std::set<std::string>& products) && {
    LayerNames layers;
    if (const WorstOutput worst = survey(products, layers); worst.error <= limit_) {
      reporter_.info("the error on the calibration data is {:.3g}, so no layer is lifted", worst.error);
      return {};
    }
    WorstOutput best = measure(layers, every_batch);
    if (best.error > limit_) {
      throw argument_error(
          "a max error of {} cannot be met: with every layer that can be lifted out of 8 bits, "
          "output {} is still off by {:.3g}",
          limit_, in_quotes(best.name), best.error)
          .hint("allow a larger error, or build in fp32");
    }

    reporter_.info("measuring the sensitivity of {} layers, with an engine for each", layers.size());
    rank(layers);
    size_t too_few = 0;
    size_t enough = layers.size();
    while (enough - too_few > 1) {
      const size_t count = (too_few + enough) / 2;
      const WorstOutput worst = measure(std::span(layers).first(count), every_batch);
      if (worst.error <= limit_) best = worst;
      (worst.error <= limit_ ? enough : too_few) = count;
    }
    reporter_.info("lifted {} of {} layers out of 8 bits; the error on the calibration data is {:.3g}",
                   enough, layers.size(), best.error);
    layers.resize(enough);
    return layers;
  }

 private:
  Engine engine_lifting(std::span<const std::string> layers) {
    recipe_.lifted.emplace(layers.begin(), layers.end());
    return trials_.build(recipe_);
  }

  WorstOutput measure(std::span<const std::string> lifted, size_t most_batches) {
    return gauge_.measure(engine_lifting(lifted), most_batches);
  }

  /// Measures the engine with nothing lifted, and lists what could be.
  WorstOutput survey(const std::set<std::string>& products, LayerNames& layers) {
    const Engine engine = engine_lifting({});
    if (engine.precision() != recipe_.precision) {
      throw argument_error("a max error cannot be measured here: {} has no {}", engine.device_name(),
                           name_of(recipe_.precision))
          .hint("build on a GPU that has it");
    }
    layers = layers_in_8_bits(engine, products);
    return gauge_.measure(engine, every_batch);
  }

  /// By the error that each causes when it alone has 8 bits, the largest first.
  void rank(LayerNames& layers) {
    std::map<std::string, double> errors;
    for (const std::string& layer : layers) {
      LayerNames others = layers;
      std::erase(others, layer);
      errors[layer] = measure(others, batches_to_rank_by).error;
      reporter_.debug("alone in 8 bits, {} causes an error of {:.3g}", in_quotes(layer), errors[layer]);
    }
    std::ranges::stable_sort(layers, std::greater(), [&](const std::string& layer) { return errors[layer]; });
  }

  Recipe recipe_;
  double limit_;
  const Trials& trials_;
  const Reporter& reporter_;
  Gauge gauge_;
};

}  // namespace

std::vector<std::string> find_layers_to_lift(const Recipe& recipe, const std::set<std::string>& products,
                                             const Trials& trials, const Reporter& reporter) {
  return LiftSearch(recipe, trials, reporter).run(products);
}

}  // namespace camshaft::engine
