// A nest at known sizes, with every index and address spelled out as linear forms and plain arithmetic.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "plan/problem.h"

namespace camshaft::cpu {

/// Bit k stands for loop k.
using LoopSet = uint64_t;
constexpr LoopSet only(int loop) { return LoopSet{1} << loop; }

struct Loop {
  enum class Role : uint8_t {
    outer,   ///< Each position has statistics of its own.
    across,  ///< Swept by the statistics and by the output.
    window,  ///< Swept by the statistics alone.
  };

  int64_t extent = 1;
  Role role = Role::outer;
};

/// A constant plus a multiple of each loop's counter.
struct Linear {
  int64_t constant = 0;
  std::vector<int64_t> steps;

  [[nodiscard]] int64_t at(const int64_t* position) const {
    int64_t sum = constant;
    for (size_t loop = 0; loop < steps.size(); ++loop) sum += steps[loop] * position[loop];
    return sum;
  }
};

/// One value of an expression.
struct Operation {
  enum class Kind : uint8_t {
    literal,
    linear,
    load,     ///< At `linear` plus operand 0, where operand 1 holds. Either may be absent.
    result,   ///< Statistic `slot`.
    convert,  ///< Operand 0 as `type`.
    call,
    /// Operand 0, an f32 or an i32, times operand 1, plus operand 2, with each step rounded. If `type` is a
    /// byte, it saturates.
    multiply_add,
    /// The byte nearest to operand 0 between operands 1 and 2, which never vary; or 0 for NaN.
    saturate,
    spread,  ///< Operand 0 repeated along a tile's rows or columns. Only a `TileProgram` has these.
  };
  static constexpr int absent = -1;

  Kind kind = Kind::literal;
  DType type = DType::f32;
  std::array<int, 3> operands = {absent, absent, absent};  // Earlier operations.
  Fn fn = Fn::add;
  Scalar scalar;
  Linear linear;
  int slot = 0;
  DType stored = DType::f32;            // Of the tensor that a load reads.
  const std::byte* constant = nullptr;  // Its elements, if it is a constant.

  /// Whether it computes each element from those of its operands at the same place.
  [[nodiscard]] bool is_arithmetic() const {
    return kind == Kind::call || kind == Kind::multiply_add || kind == Kind::saturate;
  }
};

/// The last operation gives the expression's value.
using Expression = std::vector<Operation>;

struct Dataflow {
  std::vector<Loop> loops;
  std::vector<Reduction> reductions;
  std::vector<Expression> expressions;  // Each statistic's element, then the body.
  Linear output;
  DType output_type = DType::f32;

  [[nodiscard]] LoopSet loops_with(Loop::Role role) const;
  /// The loops that each operation depends on.
  [[nodiscard]] std::vector<LoopSet> dependences(const Expression& expression) const;
};

/// The result is streamlined. The operands' constants must outlive it.
Dataflow make_dataflow(const Nest& nest, std::span<const plan::Operand> inputs, const plan::Operand& output,
                       const Sizes& sizes);

/// Removes loop `outer` and lengthens `inner` to do its work, if every linear form steps through the two as
/// one.
bool merge_loop(Dataflow& flow, int outer, int inner);
/// Merges all that can be.
void merge_loops(Dataflow& flow);

/// `dim` with each symbol replaced by its size.
Dim at_sizes(const Dim& dim, const Sizes& sizes);
Expr at_sizes(const Expr& expr, const Sizes& sizes);
plan::Operand at_sizes(plan::Operand operand, const Sizes& sizes);

}  // namespace camshaft::cpu
