#include "ops/conv.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace camshaft::ops {
namespace {

void check_channels(const TensorType& x, const Dim& expected) {
  const Dim& channels = x.shape[1];
  if (!channels.is_constant() || !expected.is_constant() || channels == expected) return;
  Error error = model_error("input has {} channels but the weights expect {}", channels, expected);
  if (x.shape.back() == expected) error.hint("this looks like NHWC data; ONNX Conv takes NCHW");
  throw Error(error);
}

/// For each tap and output position, the offset into one input plane, or -1 in the padding.
std::vector<int64_t> tap_offsets(const Window& window, std::span<const int64_t> input,
                                 std::span<const int64_t> output, std::span<const int64_t> sizes) {
  const std::vector<int64_t> taps = evaluate(taps_of(window));
  std::vector<int64_t> offsets;
  std::vector<int64_t> tap(window.size());
  std::vector<int64_t> at(window.size());
  do {
    do {
      int64_t offset = 0;
      for (size_t j = 0; j < window.size() && offset >= 0; ++j) {
        const int64_t source = window[j].source(at[j], tap[j]).evaluate(sizes);
        offset = source >= 0 && source < input[j] ? offset * input[j] + source : -1;
      }
      offsets.push_back(offset);
    } while (next_position(at, output));
  } while (next_position(tap, taps));
  return offsets;
}

Shape output_shape(const Conv& conv, const TensorType& x, const Dim& filters) {
  Shape shape = windowed_shape(conv.window, x, filters / product(conv.phases));
  for (size_t j = 0; j < conv.phases.size(); ++j) shape[j + 2] *= conv.phases[j];
  return shape;
}

int64_t count_of(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

}  // namespace

TensorType Conv::infer(std::span<const TensorType> inputs) const {
  const TensorType& x = inputs[0];
  const TensorType& weights = inputs[1];
  require(x.rank() >= 3 && weights.rank() == x.rank(),
          "input and weights need the same number of axes, at least 3; got {} and {}", x, weights);
  require(Shape(weights.shape.begin() + 2, weights.shape.end()) == taps_of(window),
          "the window is [{}] but the weights are {}", join(taps_of(window), ","), weights);
  const Dim& filters = weights.shape[0];
  require(groups > 0 && (!filters.is_constant() || filters % groups == 0),
          "{} filters cannot be split into {} groups", filters, groups);
  ensure(phases.empty() ||
             (groups == 1 && phases.size() == window.size() && filters % camshaft::product(phases) == 0),
         "{} filters in {} groups cannot have the phases [{}]", filters, groups, join(phases, ","));
  check_channels(x, weights.shape[1] * groups);
  return {product.infer(inputs, filters), output_shape(*this, x, filters)};
}

bool Conv::is_pointwise() const {
  return groups == 1 && phases.empty() && !prologue && std::ranges::all_of(window, &WindowAxis::is_pointwise);
}

Indices Conv::origins_of(const Shape& output) const {
  Indices at = counters(output);
  Dim phase = 0;
  for (size_t j = 0; j < phases.size(); ++j) {
    phase = phase * phases[j] + at[j + 2] % phases[j];
    at[j + 2] = at[j + 2] / phases[j];
  }
  at[1] += phase * output[1];
  return at;
}

Nest Conv::nest(std::span<const TensorType> inputs) const {
  const Shape& weights = inputs[1].shape;
  const Shape shape = output_shape(*this, inputs[0], weights[0]);
  const Indices at = origins_of(shape);
  Shape inner = taps_of(window);
  inner.push_back(weights[1]);
  Indices taps = counters(inner, static_cast<int>(shape.size()));
  const Dim channel = taps.back();
  taps.pop_back();

  const Dim group = groups == 1 ? Dim(0) : at[1] / (weights[0] / groups);
  Indices weight = {at[1], channel};
  weight.insert(weight.end(), taps.begin(), taps.end());
  Nest nest = product.nest(shape, inner, window_source(window, at, group * weights[1] + channel, taps),
                           weight, at[1]);
  if (!prologue) return nest;
  nest.statistics[0].element = rewrite(nest.statistics[0].element, [&](const Expr& load) {
    if (load.kind() != Expr::Kind::load || load.slot() != 0) return load;
    return rewrite(*prologue,
                   [&](const Expr& expr) { return expr.kind() == Expr::Kind::result ? load : expr; });
  });
  return nest;
}

std::vector<Expr*> Conv::expressions() {
  if (prologue) return {&product.epilogue, &*prologue};
  return {&product.epilogue};
}

void Conv::reference(const Evaluation& call) const {
  // Sums of bytes are exact in f64.
  if (!phases.empty() || prologue || (!is_float(product.operands) && product.operands != DType::i8)) {
    evaluate_as_nest(*this, call);
    return;
  }
  const Tensor x = product.rounded(call.inputs[0]);
  const Tensor weights = product.rounded(call.inputs[1]);
  Tensor sums(DType::f64, call.outputs[0].shape());
  const auto input_space = std::span(x.shape()).subspan(2);
  const auto output_space = std::span(sums.shape()).subspan(2);
  const std::vector<int64_t> offsets = tap_offsets(window, input_space, output_space, call.sizes);
  const int64_t pixels = count_of(output_space);
  const int64_t taps = std::ssize(offsets) / pixels;
  const int64_t filters = weights.shape()[0];
  const int64_t depth = weights.shape()[1];

#pragma omp parallel for
  for (int64_t plane = 0; plane < x.shape()[0] * filters; ++plane) {
    const int64_t filter = plane % filters;
    const int64_t first_channel = plane / filters * x.shape()[1] + filter / (filters / groups) * depth;
    double* const out = sums.values<double>().data() + plane * pixels;
    for (int64_t channel = 0; channel < depth; ++channel) {
      const double* const in = x.values<double>().data() + (first_channel + channel) * count_of(input_space);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double weight = weights.values<double>()[(filter * depth + channel) * taps + tap];
        const int64_t* const offset = &offsets[tap * pixels];
        for (int64_t pixel = 0; pixel < pixels; ++pixel)
          out[pixel] += weight * (offset[pixel] >= 0 ? in[offset[pixel]] : 0);
      }
    }
  }
  product.finish(sums, 1, call);
}

std::string Conv::str() const {
  return fmt::format("{} groups {}{}{} {}{}", join(window, ""), groups, phases.empty() ? "" : " phases ",
                     join(phases, ","), product, prologue ? fmt::format(" of {{{}}}", *prologue) : "");
}

}  // namespace camshaft::ops
