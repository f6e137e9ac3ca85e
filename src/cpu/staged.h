// An operand rearranged into the layout that a kernel reads: once if it is constant, else before each run.
#pragma once

#include <optional>

#include "cpu/kernel.h"
#include "cpu/memory.h"
#include "ops/product.h"

namespace camshaft::cpu {

class Staged {
 public:
  /// Input `slot` where it lies.
  Staged(plan::Operand operand, int slot) : layout_(std::move(operand)), slot_(slot) {}
  /// A tensor laid out as `layout`, which is dense in some order, whose elements `body` computes from input
  /// `slot` of `problem`. The expression knows that input as number 0.
  Staged(const plan::Problem& problem, int slot, const plan::Operand& layout, const Expr& body, int threads);
  /// The output of `work`, which is dense in some order. Its inputs are the step's from `slot` on.
  Staged(plan::Problem work, int slot, int threads);

  [[nodiscard]] const plan::Operand& layout() const { return layout_; }
  [[nodiscard]] size_t weight_bytes() const { return constant_ ? constant_->bytes() : 0; }

  /// Gives the elements for one run.
  template <class T>
  using SourceOf = std::function<const T*(const Call&)>;
  using Source = SourceOf<float>;

  template <class T = float>
  [[nodiscard]] SourceOf<T> prepare(const Sizes& sizes, ScratchPlan& scratch) const {
    return [source = prepare_untyped(sizes, scratch)](const Call& call) {
      return static_cast<const T*>(source(call));
    };
  }

 private:
  [[nodiscard]] SourceOf<void> prepare_untyped(const Sizes& sizes, ScratchPlan& scratch) const;

  plan::Operand layout_;
  int slot_;
  int threads_ = 1;
  std::shared_ptr<const Block> constant_;
  std::optional<plan::Problem> copy_;
};

/// What kernels keep sums of this type in.
inline DType word_type(DType operands) { return is_float(operands) ? DType::f32 : DType::i32; }

/// A product's first factor as bytes, or as f32 rounded to `operands`: in place if it can be, else dense in
/// `order`.
Staged stage_factor(const plan::Problem& problem, DType operands, std::span<const int> order, int threads);
/// The bias or zeros, in f32 or i32, as `groups` runs of `columns` that start `padded_columns` apart.
Staged stage_bias(const plan::Problem& problem, const ops::Product& product, int64_t groups,
                  const Dim& columns, const Dim& padded_columns, int threads);

}  // namespace camshaft::cpu
