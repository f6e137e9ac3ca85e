#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace camshaft::ops {

/// Collects the values that an expression loads, giving each its input slot.
class Operands {
 public:
  Operands() = default;
  /// Starts with the inputs that a primitive reads for itself.
  explicit Operands(std::vector<Value*> values) : values_(std::move(values)) {}

  /// A constant of one element, read in range, becomes a literal.
  Expr load(Value* value, std::vector<Expr> indices);
  Expr load(Value* value, std::span<const Dim> indices);
  /// Reads `value` at the output position `at`, its axes aligned to the last ones and those of size 1
  /// repeated.
  Expr broadcast(Value* value, std::span<const Dim> at);

  [[nodiscard]] const std::vector<Value*>& values() const { return values_; }

 private:
  std::vector<Value*> values_;
};

/// Adds nodes to a graph, folding those whose inputs are all constant and skipping views that change nothing.
class Builder {
 public:
  /// No device could hold a tensor beyond this.
  static constexpr double largest_tensor_bytes = 0x1p40;

  /// New nodes go in front of `before`, or at the end, and are credited to `origins`.
  explicit Builder(Graph& graph, std::vector<std::string> origins = {}, Node* before = nullptr)
      : graph_(graph), origins_(std::move(origins)), before_(before) {}

  Value* add(Op op, std::vector<Value*> inputs);
  Value* constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }

  /// `body` gives the element at a position, loading through the `Operands` that it is handed.
  Value* map(TensorType type, const std::function<Expr(Operands&, const Indices&)>& body);
  Value* cast(Value* value, DType dtype);
  Value* reshape(Value* value, Shape shape);
  Value* transpose(Value* value, std::vector<int> order);
  Value* slice(Value* value, int axis, const Dim& start, const Dim& count);
  Value* concat(std::vector<Value*> values, int axis);

  [[nodiscard]] Graph& graph() const { return graph_; }

 private:
  Graph& graph_;
  std::vector<std::string> origins_;
  Node* before_;
};

}  // namespace camshaft::ops
