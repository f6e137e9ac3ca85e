#pragma once

#include <list>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/measure.h"
#include "ir/op.h"
#include "ir/signature.h"

namespace camshaft {

struct Node;

/// A tensor in the graph: an input, a constant, or a node's output. Only `Graph` changes its links.
struct Value {
  int id = 0;
  /// A node converts its result to `type.dtype` as it stores it, so a pass may change that to any type with
  /// the same arithmetic type. A view's must stay that of its input.
  TensorType type;
  std::string name;  // In the ONNX model; empty for values that Camshaft made.
  std::optional<Tensor> constant;
  Node* producer = nullptr;
  std::vector<Node*> users;  // Once for each input slot that reads it.
  int output_uses = 0;       // How many of the graph's outputs it is.

  [[nodiscard]] DType dtype() const { return type.dtype; }
  [[nodiscard]] const Shape& shape() const { return type.shape; }
  [[nodiscard]] int rank() const { return type.rank(); }
  /// The one node that reads it, if nothing else does and it is not an output.
  [[nodiscard]] Node* only_user() const;
};

struct Node {
  Op op;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<std::string> origins;  // The ONNX nodes whose work it does.
  std::list<Node>::iterator position;
  std::string note;  // Why it runs as it does, for the user.

  [[nodiscard]] Value* output() const { return outputs.front(); }
  [[nodiscard]] std::vector<TensorType> input_types() const;
  [[nodiscard]] Nest nest() const { return op.nest(input_types()); }
};

/// Primitives in an order in which they can run. Edits take time in proportion to what they touch.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;

  /// The same graph, with the same ids. The two share the elements of their constants.
  [[nodiscard]] Graph clone() const;
  /// A graph with the same symbols and assumptions, and nothing else.
  [[nodiscard]] Graph without_tensors() const;

  /// A new open size. Some input must have it as the size of an axis.
  Dim add_symbol(std::string name, Interval range, int64_t usual);
  /// The value of `size` that kernels are tuned for.
  [[nodiscard]] int64_t usual(const Dim& size) const { return size.evaluate(usual_); }
  /// Adds a Measure at the end, which reads one new symbol from each element of `counts`, a list of i64. The
  /// caller describes them by name, range, usual value and upper bound.
  Shape add_measure(Value* counts, std::vector<Symbol> symbols, std::vector<std::string> origins = {});
  /// A new symbol that the host works out from others: `formula`, an i64, clamped to `range`.
  Dim add_derived(std::string_view name, const Expr& formula, Interval range = {},
                  std::optional<int64_t> usual = {});
  /// Changes what to tune for. Only the symbols that a run begins with are taken from `sizes`.
  void set_usual(const Sizes& sizes);
  /// Gives each symbol, by number, another stage. The caller orders the nodes to suit.
  void set_stages(std::span<const int> stages);
  /// Calls `visit` with the number of each symbol that `node` must wait for, and perhaps of others.
  void for_each_late_symbol(const Node& node, const std::function<void(int)>& visit) const;
  /// Has each run check that `slack` is not negative, unless that is proven. If it is disproven, throws now.
  void assume(const Dim& slack, std::string message);

  Value* add_input(std::string name, TensorType type);
  Value* add_constant(Tensor tensor);
  /// Adds a node in front of `before`, or at the end, and infers its output.
  Value* add(Op op, std::vector<Value*> inputs, std::vector<std::string> origins = {},
             Node* before = nullptr);
  /// The output's type is `value`'s at this moment, and passes must keep it.
  void add_output(std::string name, Value* value);

  /// Gives a node another op and inputs that yield the same shape.
  void change(Node& node, Op op, std::vector<Value*> inputs);
  /// Makes every reader of `from`, the graph's outputs included, read `to`.
  void replace_uses(Value* from, Value* to);
  void set_output(size_t port, Value* value);
  /// Removes a node whose outputs nothing uses, and releases the constants that only it read.
  void erase(Node& node);
  /// Erases every node that no output or Measure depends on.
  void sweep();

  [[nodiscard]] std::list<Node>& nodes() { return nodes_; }
  [[nodiscard]] const std::list<Node>& nodes() const { return nodes_; }
  [[nodiscard]] std::span<Value* const> inputs() const { return inputs_; }
  [[nodiscard]] std::span<Value* const> outputs() const { return outputs_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  /// If `node` is the last of the Measures that share a wait, the stage that follows.
  [[nodiscard]] std::optional<int> stage_begun_by(const Node& node) const;
  /// Every value's id is below this.
  [[nodiscard]] size_t value_count() const { return values_.size(); }

  [[nodiscard]] std::string str() const;

  /// Memory is short: no fusion may bring more tensors together than its nodes did apart.
  bool fuses_sparingly = false;

 private:
  Graph(const Graph&) = default;  // Its links still lead into the original.

  Value* add_value(TensorType type);
  Dim add_late_symbol(Symbol symbol);

  std::list<Value> values_;
  std::list<Node> nodes_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  Signature signature_;
  std::unordered_set<Dim, Dim::Hash> assumed_;
  Sizes usual_;
  int last_stage_ = 0;
};

/// Throws an internal error, naming the node, if the graph breaks one of its rules.
void verify(const Graph& graph);

/// Runs each node's reference evaluation. `on_progress` gets the number of nodes done.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs,
                             const std::function<void(size_t)>& on_progress = nullptr);
/// The same where the inputs' shapes do not give the sizes. Those that are derived or measured come back.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, Sizes& sizes,
                             const std::function<void(size_t)>& on_progress = nullptr);
/// One node's output, given its inputs.
Tensor evaluate(const Op& op, std::span<const Tensor> inputs, const TensorType& output,
                std::span<const int64_t> sizes = {});

}  // namespace camshaft
