#include "cpu/packing.h"

#include "cpu/tactics.h"
#include "ops/conv.h"
#include "ops/product_of.h"
#include "ops/reduce.h"
#include "plan/layout.h"

namespace camshaft::cpu {
namespace {

Shape joined(Shape first, std::span<const Dim> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Sees the second factor of either primitive as a batch of matrices.
class WeightPacker {
 public:
  WeightPacker(const plan::Problem& problem, const Panels& panels, int threads)
      : problem_(problem),
        product_(*ops::product_of(problem.op)),
        conv_(problem.op.as<ops::Conv>()),
        multiplier_(panels.multiplier()),
        width_(panels.width()),
        threads_(threads) {
    const Shape& shape = problem.inputs[1].shape();
    if (conv_ != nullptr) {
      batch_ = {conv_->groups};
      depth_ = joined(ops::taps_of(conv_->window), Shape{shape[1]});
      columns_ = shape[0] / conv_->groups;
    } else {
      batch_.assign(shape.begin(), shape.end() - 2);
      depth_ = {shape[shape.size() - 2]};
      columns_ = shape.back();
    }
    panels_ = ceil_div(columns_, Dim(width_));
  }

  [[nodiscard]] Staged weights() const {
    // Indices stay linear, and so packing stays quick, if each tap starts a word.
    const int64_t group = multiplier_.group();
    Shape words = depth_;
    words.back() = multiplier_.words_for(depth_.back());
    const bool by_tap = words.back() * group == depth_.back() || product(depth_) == depth_.back();
    if (!by_tap) words = {multiplier_.words_for(product(depth_))};

    const Shape packed = joined(joined(joined(batch_, Shape{panels_}), words), Shape{width_});
    const Indices at = counters(packed);
    const Indices matrix(at.begin(), at.begin() + std::ssize(batch_));
    const Dim column = at[batch_.size()] * width_ + at.back();
    const auto factor = [&](int64_t place) {
      Indices k(at.begin() + std::ssize(batch_) + 1, at.end() - 1);
      k.back() = k.back() * group + place;
      if (by_tap) return element(matrix, k, column);
      return select(Expr(k[0]) < Expr(product(depth_)), element(matrix, unflatten(k[0], depth_), column),
                    Dim(0));
    };

    const plan::Operand layout = plan::Operand::dense({word_type(product_.operands), packed});
    if (group == 1) return {problem_, 1, layout, factor(0).cast_to(product_.operands), threads_};
    const int64_t values = int64_t{1} << (32 / group);  // That a place in a word can hold.
    Expr word = Dim(0);
    for (int64_t place = group - 1; place >= 0; --place)
      word = word * Expr(Dim(values)) + (factor(place) & Dim(values - 1));
    return {problem_, 1, layout, word, threads_};
  }

  [[nodiscard]] Staged bias() const {
    if (!adds_128(problem_.inputs[0].dtype(), multiplier_))
      return stage_bias(problem_, product_, conv_ != nullptr ? conv_->groups : 1, columns_, panels_ * width_,
                        threads_);

    const Shape shape = joined(batch_, Shape{panels_ * width_});
    Indices matrix = counters(shape);
    const Dim column = matrix.back();
    matrix.pop_back();
    const Expr weight = element(matrix, counters(depth_, static_cast<int>(shape.size())), column);
    const Expr given =
        product_.has_bias ? Expr::load(1, DType::i32, Indices{output_column(matrix, column)}) : Dim(0);
    const Nest nest = {
        shape, depth_, {}, {{Reduction::sum, weight}}, given - Expr::result(0, DType::i32) * 128};
    return {{ops::Reduce{DType::i32, nest},
             {problem_.inputs.begin() + 1, problem_.inputs.begin() + product_.own_inputs()},
             plan::Operand::dense({DType::i32, shape}),
             problem_.usual},
            1,
            threads_};
  }

 private:
  [[nodiscard]] Dim output_column(const Indices& matrix, const Dim& column) const {
    return conv_ != nullptr ? matrix[0] * columns_ + column : column;
  }

  [[nodiscard]] Expr element(const Indices& matrix, const Indices& k, const Dim& column) const {
    const Indices at =
        conv_ != nullptr ? joined({output_column(matrix, column), k.back()}, std::span(k).first(k.size() - 1))
                         : joined(matrix, Indices{k[0], column});
    return Expr::load(0, product_.operands, at);
  }

  const plan::Problem& problem_;
  const ops::Product& product_;
  const ops::Conv* conv_;
  const simd::Multiplier& multiplier_;
  int64_t width_;
  int threads_;
  Shape batch_;
  Shape depth_;  // The axes of the taps, if there are any, then the channels.
  Dim columns_;
  Dim panels_;
};

}  // namespace

ProductOperands pack_operands(const plan::Problem& problem, const Panels& panels, int threads) {
  const ops::Product& product = *ops::product_of(problem.op);
  const bool is_conv = problem.op.is<ops::Conv>();
  const int rank = problem.output.rank();
  const WeightPacker packer(problem, panels, threads);
  return {stage_factor(problem, product.operands,
                       is_conv ? plan::channels_last(rank) : identity_permutation(rank), threads),
          packer.weights(),
          packer.bias(),
          {problem, product.epilogue, is_conv ? 1 : rank - 1}};
}

}  // namespace camshaft::cpu
