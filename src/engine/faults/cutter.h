// Makes models of some of a model's nodes, and tries them on the reference's values.
#pragma once

#include <set>

#include "engine/faults/workshop.h"
#include "onnx/edit/editor.h"

namespace camshaft::engine {

class Cutter {
 public:
  /// Nodes of the main graph by number, in an order in which they can run.
  using Nodes = std::vector<size_t>;

  /// Runs the reference, and keeps every tensor.
  Cutter(const Workshop& workshop, const Case& test);

  struct Piece {
    Nodes nodes;
    Case test;
    Engine engine;
    Verdict verdict;
  };

  /// What the outputs depend on.
  [[nodiscard]] const Nodes& nodes() const { return nodes_; }
  [[nodiscard]] const onnx::GraphProto& graph() const { return graph_; }
  /// Whether all that the node makes follows from weights and sizes.
  [[nodiscard]] bool is_constant(size_t node) const;
  [[nodiscard]] size_t builds() const { return builds_; }

  /// The model of just these nodes, if that can be made, runs, and fails. Only for the whole model is it an
  /// error if it does not run.
  std::optional<Piece> failing(const Nodes& nodes, std::string_view stage);

 private:
  using Names = std::set<std::string_view>;

  void find_constants();
  /// These give false if the model cannot be cut there.
  bool add_input(std::string_view name, onnx::Edits& edits, Case& test) const;
  bool add_output(std::string_view name, onnx::Edits& edits, Case& test) const;

  const Workshop& workshop_;
  const Case& test_;
  onnx::GraphProto graph_;
  Nodes nodes_;
  Data values_;
  Names constants_;
  size_t builds_ = 0;
};

}  // namespace camshaft::engine
