// What the reference makes of the values that are left once a graph has been fused.
#pragma once

#include "base/reporter.h"
#include "camshaft/comparison.h"
#include "ir/graph.h"

namespace camshaft::engine {

/// By magnitude.
double largest_finite_in(const Tensor& tensor);

/// A rewrite hands a value's name on to whatever stands in for it, so names tie a fused graph to its model.
class Expectations {
 public:
  /// Evaluates `plain`, which is `fused` as it was imported.
  Expectations(Graph plain, const Graph& fused, const Tensors& inputs, const Reporter& reporter);

  struct Match {
    std::string tensor;  // The model's, of which the value is all or a part.
    Difference difference;
    double largest_expected = 0;  // Of the finite magnitudes.
  };

  /// Holds `got`, which is `value` in some type, to the reference. Nothing if the model has no such tensor,
  /// as for the codes of a calibrated engine.
  [[nodiscard]] std::optional<Match> match(const Value& value, const Tensor& got, const Sizes& sizes,
                                           double tolerance) const;
  [[nodiscard]] const Data& outputs() const { return outputs_; }

 private:
  using Named = std::pair<std::string, Tensor>;

  /// By its name, or else taken back out of what it is rearranged into.
  [[nodiscard]] std::optional<Named> expected_of(const Value& value, const Sizes& sizes) const;

  Tensors by_name_;
  Data outputs_;
};

}  // namespace camshaft::engine
