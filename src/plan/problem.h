#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/op.h"

namespace camshaft::plan {

/// Every buffer starts at a multiple of this many bytes. A caller's pointer that does not is staged.
constexpr int buffer_alignment = 16;

/// How a step finds a tensor's elements, wherever the tensor may lie.
struct Operand {
  TensorType type;
  Shape strides;                     // In elements; they may be negative. An axis of size 1 has stride 0.
  int alignment = buffer_alignment;  // The first element's address is a multiple of this many bytes.
  std::optional<Tensor> constant;    // Dense. The tactic stores it however suits its kernel.

  static Operand dense(const TensorType& type);
  /// Dense with its axes in `order`, outermost first.
  static Operand in_order(const TensorType& type, std::span<const int> order);
  static Operand of_constant(const Tensor& tensor);

  [[nodiscard]] DType dtype() const { return type.dtype; }
  [[nodiscard]] const Shape& shape() const { return type.shape; }
  [[nodiscard]] int rank() const { return type.rank(); }

  /// The axes from largest stride to smallest at these sizes, those of size 1 first.
  [[nodiscard]] std::vector<int> order(const Sizes& sizes) const;
  [[nodiscard]] bool is_dense_in(std::span<const int> order) const;
  /// Whether `axis` is contiguous and every run along it starts at a multiple of `buffer_alignment` bytes.
  [[nodiscard]] bool has_aligned_runs(int axis) const;

  [[nodiscard]] std::string str() const;
};

/// Sizes that never change. Every step of a program has the same, and there may be thousands of each.
class SharedSizes {
 public:
  // NOLINTBEGIN(google-explicit-constructor): it stands in for `Sizes`.
  SharedSizes(Sizes sizes = {}) : sizes_(std::make_shared<const Sizes>(std::move(sizes))) {}
  operator const Sizes&() const { return *sizes_; }
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] const int64_t* begin() const { return sizes_->data(); }
  [[nodiscard]] const int64_t* end() const { return begin() + sizes_->size(); }

 private:
  std::shared_ptr<const Sizes> sizes_;
};

/// The work of one step, with no addresses. Steps whose problems print alike are tuned once.
struct Problem {
  Op op;
  std::vector<Operand> inputs;
  /// Overlaps no element of any input, except that a Map's may be the very elements of an input that it loads
  /// only at its own position.
  Operand output;
  SharedSizes usual;  // The open sizes to estimate and tune for.

  [[nodiscard]] Nest nest() const;
  [[nodiscard]] int64_t at_usual(const Dim& size) const { return size.evaluate(usual); }
  [[nodiscard]] std::string str() const;
};

/// Where a load finds its element.
struct Access {
  Expr offset;  // In elements from the operand's first.
  Expr valid;   // Where this is false the load gives zero, and must not touch memory.
};

Access access_of(const Expr& load, const Operand& operand);

}  // namespace camshaft::plan
