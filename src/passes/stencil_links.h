// Recognises, in a graph that is not yet fused, the work that a Stencil can take over.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ops/stencil.h"

namespace camshaft::passes {

/// Whether `node` is a depthwise convolution that a Stencil can do, whether or not it should.
bool is_stencil_filter(const Node& node);

/// Values, by id, as expressions of what a Stencil has at hand.
using Formulas = std::map<int, Expr>;

/// Whether it is an output, or has a reader whose own value is not in `known`.
bool is_read_beyond(const Value& value, const Formulas& known);

/// What a Map or a Reshape gives, if it works element by element on values in `known` and on fills.
std::optional<Expr> elementwise_formula(const Node& node, const Formulas& known);

/// One depthwise convolution with what follows from it alone: elementwise steps and reductions over channels.
class StencilLink {
 public:
  explicit StencilLink(Node& conv);

  [[nodiscard]] Node& conv() const { return *nodes_.front(); }
  /// The convolution, then its steps.
  [[nodiscard]] std::span<Node* const> nodes() const { return nodes_; }
  /// Their statistics, in order, are its totals.
  [[nodiscard]] const std::vector<Node*>& reducers() const { return reducers_; }
  /// The nodes that read it and that it cannot take over, once for each input. Null stands for an output.
  [[nodiscard]] const std::vector<Node*>& readers() const { return readers_; }
  /// The last value that all its readers and reducers depend on.
  [[nodiscard]] Value* exit() const;

  /// With `step` as what it passes on, and with its totals if it `reduces`.
  [[nodiscard]] ops::Stencil::Filter filter(const Value& step, bool reduces) const;
  /// Writes its columns of one row of the table.
  void fill(int64_t channel, std::span<float> columns) const;

 private:
  void take_map(Node& node);
  bool take_reduce(Node& node);
  std::optional<Expr> adopt(const Expr& root, const Node& node, const Indices& at, int channel_loop);

  std::vector<Node*> nodes_;
  Formulas formulas_;
  Tensor weights_;
  std::vector<Tensor> parameters_;
  std::vector<Statistic> totals_;
  std::vector<Node*> reducers_;
  std::vector<Node*> readers_;
};

}  // namespace camshaft::passes
