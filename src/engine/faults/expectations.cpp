#include "engine/faults/expectations.h"

#include <algorithm>
#include <cmath>

#include "base/element.h"
#include "ops/strided.h"
#include "ops/views.h"

namespace camshaft::engine {
namespace {

/// By name. One that several values share, as the trips of an unrolled loop do, leads to null.
std::map<std::string, Value*> named_results(const Graph& graph) {
  std::map<std::string, Value*> values;
  for (Value* input : graph.inputs()) values.emplace(input->name, input);
  for (const Node& node : graph.nodes()) {
    const auto [entry, is_new] = values.emplace(node.output()->name, node.output());
    if (!is_new) entry->second = nullptr;
  }
  values.erase("");
  return values;
}

/// Floats are compared in the wider type. So are codes, of which a near tie may round either way, and which
/// the passes may have given the other signedness.
std::optional<std::pair<Tensor, Tensor>> in_one_type(const Tensor& got, const Tensor& expected) {
  if (is_byte(got.dtype()) && is_byte(expected.dtype())) {
    Tensor codes = got.converted(DType::f32);
    const float shift = got.dtype() == DType::i8 ? 128 : -128;
    for (float& code : codes.values<float>()) code += got.dtype() == expected.dtype() ? 0 : shift;
    return std::pair(codes, expected.converted(DType::f32));
  }
  if (got.dtype() == expected.dtype()) return std::pair(got, expected);
  if (!is_float(got.dtype()) || !is_float(expected.dtype())) return std::nullopt;
  return std::pair(got.converted(DType::f64), expected.converted(DType::f64));
}

/// What `value` must be for `reader` to give `result`, if the reader only moves all of it.
std::optional<Tensor> taken_back(const Tensor& result, const Node& reader, const Value& value,
                                 const Sizes& sizes) {
  if (result.shape() != evaluate(reader.output()->shape(), sizes)) return std::nullopt;
  if (reader.op.is<ops::Reshape>()) return result.reshaped(evaluate(value.shape(), sizes));
  if (const auto* transpose = reader.op.as<ops::Transpose>())
    return ops::transposed(result, inverse_permutation(transpose->order));

  const int axis = reader.op.as<ops::Concat>()->axis;
  Dim start = 0;
  for (auto part = reader.inputs.begin(); *part != &value; ++part) start += (*part)->shape()[axis];
  return evaluate(ops::Slice::along(reader.output()->shape(), axis, start, value.shape()[axis]),
                  std::array{result}, {result.dtype(), value.shape()}, sizes);
}

}  // namespace

double largest_finite_in(const Tensor& tensor) {
  const Tensor wide = tensor.converted(DType::f64);
  double largest = 0;
  for (const double value : wide.values<double>())
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

Expectations::Expectations(Graph plain, const Graph& fused, const Tensors& inputs, const Reporter& reporter) {
  const size_t own_outputs = plain.outputs().size();
  const std::map<std::string, Value*> surviving = named_results(fused);
  for (const auto& [name, value] : named_results(plain)) {
    if (value != nullptr && surviving.contains(name)) plain.add_output(name, value);
  }

  std::vector<Tensor> ordered;
  for (const NamedType& input : plain.signature().inputs) ordered.push_back(inputs.at(input.name));
  const std::vector<Tensor> results = evaluate(plain, ordered, [&](size_t done) {
    reporter.progress("running the reference beside the steps", done, plain.nodes().size());
  });
  for (size_t port = 0; port < results.size(); ++port) {
    const std::string& name = plain.signature().outputs[port].name;
    if (port < own_outputs) {
      outputs_[name] = results[port];
    } else {
      by_name_[name] = results[port];
    }
  }
}

std::optional<Expectations::Named> Expectations::expected_of(const Value& value, const Sizes& sizes) const {
  if (const auto found = by_name_.find(value.name); found != by_name_.end()) return *found;
  for (const Node* reader : value.users) {
    if (!reader->op.is<ops::Reshape, ops::Transpose, ops::Concat>()) continue;
    const std::optional<Named> result = expected_of(*reader->output(), sizes);
    if (const std::optional<Tensor> own =
            result ? taken_back(result->second, *reader, value, sizes) : std::nullopt)
      return Named(result->first, *own);
  }
  return std::nullopt;
}

std::optional<Expectations::Match> Expectations::match(const Value& value, const Tensor& got,
                                                       const Sizes& sizes, double tolerance) const {
  if (const std::optional<Named> expected = expected_of(value, sizes)) {
    const auto pair = in_one_type(got, expected->second);
    if (!pair) return std::nullopt;
    return Match{expected->first, compare(pair->first, pair->second, tolerance),
                 largest_finite_in(pair->second)};
  }

  // Products that were merged give several tensors side by side. The worst of them counts.
  const auto badness = [](const Match& each) {
    return std::tuple(each.difference.unequal_specials > 0, !each.difference.passed(), each.difference.error);
  };
  std::optional<Match> worst;
  for (const Node* reader : value.users) {
    if (!reader->op.is<ops::Slice>()) continue;
    const Value& part = *reader->output();
    std::optional<Match> found = match(
        part, evaluate(reader->op, std::array{got}, {got.dtype(), part.shape()}, sizes), sizes, tolerance);
    if (found && (!worst || badness(*found) > badness(*worst))) worst = std::move(found);
  }
  return worst;
}

}  // namespace camshaft::engine
