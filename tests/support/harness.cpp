#include "support/harness.h"

#include <algorithm>
#include <cstring>

#include "base/element.h"
#include "base/numeric.h"
#include "ir/graph.h"
#include "ir/saturation.h"
#include "ops/attention.h"
#include "ops/product_of.h"
#include "ops/strided.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

/// Reads as NaN in every float type, so a kernel that multiplies padding by zero is still caught.
constexpr int guard_byte = 0xff;
constexpr int64_t margin_bytes = 256;

/// One operand at given sizes, and the block of memory that holds it.
class Layout {
 public:
  Layout(const plan::Operand& operand, const Sizes& sizes)
      : dtype_(operand.dtype()),
        shape_(evaluate(operand.shape(), sizes)),
        strided_{evaluate(operand.strides, sizes)} {
    const auto width = static_cast<int64_t>(size_of(dtype_));
    int64_t before = 0;
    int64_t after = width;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const int64_t reach = std::max<int64_t>(shape_[axis] - 1, 0) * strided_.strides[axis] * width;
      (reach < 0 ? before : after) += std::abs(reach);
    }
    first_ = margin_bytes + round_up(before, margin_bytes) + operand.alignment;
    bytes_ = first_ + after + margin_bytes;
  }

  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }

  [[nodiscard]] GuardedBlock blank() const {
    GuardedBlock block = {Tensor(DType::u8, {bytes_}), static_cast<size_t>(first_)};
    std::memset(block.bytes.data(), guard_byte, block.bytes.bytes());
    return block;
  }

  [[nodiscard]] GuardedBlock holding(const Tensor& dense) const {
    GuardedBlock block = blank();
    ops::copy_strided(dtype_, shape_, dense.data(), ops::Strided::dense(shape_), block.bytes.data() + first_,
                      strided_);
    return block;
  }

  [[nodiscard]] Tensor elements_of(const GuardedBlock& block) const {
    Tensor dense(dtype_, shape_);
    ops::copy_strided(dtype_, shape_, block.bytes.data() + first_, strided_, dense.data(),
                      ops::Strided::dense(shape_));
    return dense;
  }

 private:
  DType dtype_;
  std::vector<int64_t> shape_;
  ops::Strided strided_;
  int64_t first_ = 0;
  int64_t bytes_ = 0;
};

/// Whether it only moves, picks and converts values, which leaves a kernel no freedom to round.
bool is_exact(const Nest& nest) {
  return nest.statistics.empty() && std::ranges::none_of(post_order(nest.body), [](const Expr& expr) {
           return expr.kind() == Expr::Kind::call && is_float(expr.type()) && expr.fn() != Fn::select;
         });
}

/// Tensor cores may round TF32 factors, and sum FP8 with fewer bits than FP32 has.
bool is_coarse_product(const Op& op) {
  const ops::Product* product = ops::product_of(op);
  return product != nullptr && (product->may_use_tf32 || is_small(product->operands));
}

/// Whether a sum is stored in 8 bits. Next to a tie, a kernel may then rightly be one step off.
bool requantizes(const plan::Problem& problem) {
  if (!problem.op.has_nest() || size_of(problem.output.dtype()) != 1) return false;
  const Nest nest = problem.nest();
  return !nest.statistics.empty() && saturated_operand(nest.body);
}

/// Few elements may be off, or rounding in the wrong direction would pass.
::testing::AssertionResult within_a_step(const Tensor& got, const Tensor& expected) {
  const auto position = [&](const Tensor& tensor, int64_t i) -> int {
    const auto code = static_cast<uint8_t>(tensor.data()[i]);
    if (is_float(got.dtype())) return code < 0x80 ? code : 0x80 - code;
    return got.dtype() == DType::i8 ? static_cast<int8_t>(code) : code;
  };
  int64_t off = 0;
  for (int64_t i = 0; i < got.size(); ++i) {
    const int steps = std::abs(position(got, i) - position(expected, i));
    if (steps > 1) return ::testing::AssertionFailure() << "element " << i << " is " << steps << " steps off";
    off += steps;
  }
  if (off <= 1 + got.size() / 25) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << off << " elements of " << describe(got) << " are a step off";
}

double tolerance_of(const plan::Problem& problem) {
  if (is_coarse_product(problem.op)) return 0x1p-8;
  const auto* attention = problem.op.as<ops::Attention>();
  // Its weights are rounded, and then its output.
  if (attention != nullptr && attention->operands != DType::f32) return 0x1p-9;
  const std::optional<Nest> nest = problem.op.has_nest() ? std::optional(problem.nest()) : std::nullopt;
  if (nest && is_exact(*nest)) return 0;
  switch (problem.output.dtype()) {
    case DType::f64: return 1e-12;
    case DType::f16: return 0x1p-10;  // One unit in the last place: the sum may fall on either side of a tie.
    case DType::bf16: return 0x1p-7;
    default: return nest && nest->statistics.empty() ? 4e-6 : 3e-5;
  }
}

}  // namespace

Trial::Trial(const plan::Problem& problem, Sizes sizes) : problem_(problem), sizes_(std::move(sizes)) {
  std::vector<Tensor> tensors;
  for (const plan::Operand& input : problem.inputs) {
    if (input.constant) {
      inputs_.emplace_back();
      tensors.push_back(*input.constant);
      continue;
    }
    const Layout layout(input, sizes_);
    const auto seed = static_cast<unsigned>(tensors.size()) + 1;
    const bool bytes = is_byte(input.dtype());
    inputs_.push_back(layout.holding(bytes ? random_bytes(input.dtype(), layout.shape(), seed)
                                           : random_tensor(input.dtype(), layout.shape(), seed)));
    tensors.push_back(layout.elements_of(inputs_.back()));  // Strides of zero repeat elements.
  }
  expected_ = evaluate(problem.op, tensors, problem.output.type, sizes_);
}

::testing::AssertionResult Trial::check(const KernelCall& call) const {
  const Layout layout(problem_.output, sizes_);
  GuardedBlock output = layout.blank();
  call(sizes_, inputs_, output);

  const Tensor got = layout.elements_of(output);
  ::testing::AssertionResult agrees =
      requantizes(problem_) ? within_a_step(got, expected_) : near(got, expected_, tolerance_of(problem_));
  if (!agrees) return agrees << " (at sizes [" << join(sizes_, ",") << "])";

  const GuardedBlock tidy = layout.holding(got);
  if (std::memcmp(output.bytes.data(), tidy.bytes.data(), tidy.bytes.bytes()) == 0)
    return ::testing::AssertionSuccess();
  const std::byte* const stray =
      std::mismatch(tidy.bytes.data(), tidy.bytes.data() + tidy.bytes.bytes(), output.bytes.data()).second;
  return ::testing::AssertionFailure()
         << "a guard byte was overwritten, " << stray - (output.bytes.data() + output.first)
         << " bytes from the output's first element (at sizes [" << join(sizes_, ",") << "])";
}

}  // namespace camshaft::testing
