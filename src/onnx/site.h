// What a lowering function works with.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/proto.h"
#include "onnx/shape_arithmetic.h"
#include "onnx/source.h"
#include "onnx/unsupported.h"
#include "ops/builder.h"

namespace camshaft::onnx {

using ops::Operands;
using Integers = std::vector<int64_t>;

/// A node's outputs, in order. Those that the model does not ask for may be null or left off.
struct Results : std::vector<Value*> {
  using std::vector<Value*>::vector;
  Results(Value* only) : std::vector<Value*>{only} {}  // NOLINT(google-explicit-constructor)
};

/// One ONNX node being lowered: its inputs and attributes, and a builder that credits new nodes to it.
/// Whatever the lowering function leaves unread is an error, so nothing that changes the meaning can be
/// overlooked.
class Site : public ops::Builder {
 public:
  struct Setting {
    const Source& source;
    ShapeArithmetic& sizes;
    std::string name;
    int64_t opset;
    std::vector<Value*> inputs;  // Null where an optional one is left out.
    std::vector<std::pair<std::string_view, const Attribute*>> attributes;
    std::function<Results(const GraphProto&, const std::vector<Value*>&)> lower_subgraph;
    std::function<Value*(std::optional<uint64_t>)> fresh_seed;
  };

  Site(Graph& graph, const NodeProto& node, Setting setting);

  [[nodiscard]] const Source& source() const { return setting_.source; }
  [[nodiscard]] const std::string& name() const { return setting_.name; }
  [[nodiscard]] int64_t opset() const { return setting_.opset; }
  [[nodiscard]] ShapeArithmetic& sizes() const { return setting_.sizes; }
  [[nodiscard]] size_t output_count() const { return node_.outputs.size(); }
  [[nodiscard]] bool wants(size_t output) const {
    return output < output_count() && !node_.outputs[output].empty();
  }
  /// An i64 scalar that goes up by one each time that a context runs this node: from `first`, else from
  /// chance.
  [[nodiscard]] Value* fresh_seed(std::optional<uint64_t> first = {}) const {
    return setting_.fresh_seed(first);
  }
  void check_all_read() const;
  /// Lowers the node as another operator would with these inputs, under the same attributes.
  Results lower_as(Results (*lower)(Site&), std::vector<Value*> inputs, int64_t opset);

  // Inputs.
  Value* input(size_t index);
  /// Requires at least `least_rank` axes.
  Value* input(size_t index, int least_rank);
  /// Requires i32 or i64.
  Value* index_input(size_t index);
  /// Null if it is left out.
  Value* optional_input(size_t index);
  /// All of them, at least one.
  std::vector<Value*> inputs();
  /// The elements of an input that decides sizes or offsets. Those that depend on data are measured, may be
  /// anything, and are tuned for as `typical`. The last word of `role` names them.
  Shape dims(Value* value, std::string_view role, const Shape& typical = {});
  /// Likewise for sizes, which must not be negative.
  Shape shape_from(Value* value, const Shape& typical = {});
  /// Likewise, where they decide a structure and so must not even depend on open sizes. If they do, this
  /// throws `Unknown`.
  [[nodiscard]] Integers constants(Value* value, std::string_view role) const;
  [[nodiscard]] std::vector<double> real_constants(Value* value, std::string_view role) const;
  /// A list that older opsets give as an attribute, and newer ones as an input.
  std::optional<Integers> integers_or_input(std::string_view name, size_t index);

  // Attributes. Those without a fallback are required.
  bool has(std::string_view name);
  void ignore(std::initializer_list<std::string_view> names);
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {});
  Integers integers(std::string_view name, std::optional<Integers> fallback = {});
  std::vector<double> reals(std::string_view name);
  std::string_view text(std::string_view name);
  /// Empty if it is absent.
  std::vector<std::string_view> texts(std::string_view name);
  /// One of `choices`; the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  DType dtype(std::string_view name, std::optional<DType> fallback = {});
  Tensor tensor(std::string_view name);
  /// Lowers a subgraph of tensor code, in place.
  Results subgraph(std::string_view name, const std::vector<Value*>& inputs = {});
  /// As the model has it; null if it is absent.
  const Attribute* attribute(std::string_view name) { return find(name); }

  // Sizes that only the run reveals. `name` is a plain word for them, such as "boxes".
  /// `count` is an integer tensor of one element, which is never negative nor above `most`.
  Dim measure(Value* count, std::string_view name, const std::optional<Dim>& most = {});
  /// Likewise for each element of `counts`.
  Shape measure_each(Value* counts, std::string_view name, const std::optional<Dim>& most = {});
  /// The size that an expression without loads gives, or 0 if that is negative. The host works it out.
  [[nodiscard]] Dim derive(const Expr& size, std::string_view name, std::optional<int64_t> usual = {}) const;
  /// `size`, which the caller has assumed not to be negative, spelled so that proofs can see that.
  [[nodiscard]] Dim as_size(const Dim& size, std::string_view name = "size") const;

  // Conditions on sizes. Each is proven or refused now, or else checked on every run.
  template <class... Args>
  void assume(const Dim& slack, fmt::format_string<Args...> format, Args&&... args) {
    if (!sizes().holds(slack)) add_assumption(slack, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void assume_equal(const Dim& a, const Dim& b, fmt::format_string<Args...> format, Args&&... args) {
    if (a == b) return;
    const std::string message = fmt::format(format, std::forward<Args>(args)...);
    assume(a - b, "{}", message);
    assume(b - a, "{}", message);
  }
  /// `value`, whose sizes must equal `shape`, spelled with those very `Dim`s.
  Value* conform(Value* value, const Shape& shape, std::string_view role);
  /// The shape that NumPy's rules repeat `a` and `b` to.
  Shape broadcast(const Shape& a, const Shape& b);
  /// Requires that `value` can be repeated to `shape`.
  void check_repeats(const Value* value, const Shape& shape);

  /// Maps `body` over the elements of `values`, broadcast together. Narrow integers wrap.
  Value* elementwise(const std::vector<Value*>& values, DType dtype,
                     const std::function<Expr(std::span<const Expr>)>& body);
  /// Maps `body` over one value, keeping its type.
  Value* elementwise(Value* value, const std::function<Expr(const Expr&)>& body);
  /// `value` repeated to `shape`.
  Value* expand(Value* value, const Shape& shape);

 private:
  const Attribute* find(std::string_view name);
  template <class T>
  const T& single(std::string_view name, std::vector<T> Attribute::* member, std::string_view kind);
  [[nodiscard]] std::vector<Scalar> known_elements(Value* value, std::string_view role) const;
  void add_assumption(const Dim& slack, const std::string& message);
  void check_repeats(const Dim& size, const Dim& target, const Shape& from, const Shape& to);

  const NodeProto& node_;
  Setting setting_;
  std::vector<bool> inputs_read_;
  std::vector<bool> attributes_read_;
};

/// An axis as ONNX gives it, perhaps counted from the end, as one in `[0, rank)`.
int resolve_axis(int64_t axis, int rank);
/// Likewise for several, which must differ.
std::vector<int> resolve_axes(std::span<const int64_t> axes, int rank);
/// The element type that all of `values` must share. Null ones are skipped.
DType common_dtype(const std::vector<Value*>& values);
/// A result as `dtype` holds it: narrow integers wrap, while floats keep their precision until they are
/// stored.
Expr stored_as(const Expr& result, DType dtype);

/// `items[begin, end)`
template <class T>
std::vector<T> part_of(const std::vector<T>& items, size_t begin, size_t end = SIZE_MAX) {
  return {items.begin() + static_cast<ptrdiff_t>(std::min(begin, items.size())),
          items.begin() + static_cast<ptrdiff_t>(std::min(end, items.size()))};
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::type_identity_t<std::vector<T>>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace camshaft::onnx
