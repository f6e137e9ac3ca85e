#include "plan/sample.h"

#include <gmock/gmock.h>

#include "ops/conv.h"
#include "support/tactic_cases.h"

namespace camshaft::testing {
namespace {

TEST(Samples, KeepTheLayoutAndCutImagesBeforeRows) {
  ops::Product with_residual = ops::Product::of(DType::f32);
  const Shape shape = {4, 16, 64, 40};
  with_residual.epilogue = with_residual.epilogue + Expr::load(2, DType::f32, counters(shape));
  const plan::Problem whole = {
      ops::Conv{square(3), 1, with_residual},
      {pixels(DType::f32, shape), random_constant(DType::f32, {16, 16, 3, 3}), row_major(DType::f32, shape)},
      pixels(DType::f32, shape, 16)};
  const size_t bytes = plan::trial_bytes(whole);
  EXPECT_EQ(plan::sample_within(whole, bytes).value().str(), whole.str());
  EXPECT_EQ(plan::sample_within(whole, bytes * 2 / 3).value().output.shape(), Shape({2, 16, 64, 40}));

  const plan::Problem sample = plan::sample_within(whole, bytes / 12).value();
  const Shape cut = {1, 16, 16, 40};
  EXPECT_EQ(sample.inputs[0].str(), pixels(DType::f32, cut).str());
  EXPECT_EQ(sample.inputs[2].str(), row_major(DType::f32, cut).str());
  EXPECT_EQ(sample.output.str(), pixels(DType::f32, cut, 16).str());
  EXPECT_EQ(plan::sample_within(whole, whole.inputs[1].constant->bytes()), std::nullopt);
}

TEST(Samples, OfEveryTacticCaseAreSoundProblems) {
  int sampled = 0;
  for (const TacticCase& each : gpu_tactic_cases()) {
    SCOPED_TRACE(each.name);
    const size_t room = plan::trial_bytes(each.problem) * 3 / 4;
    const std::optional<plan::Problem> sample = plan::sample_within(each.problem, room);
    if (!sample) continue;
    ++sampled;
    EXPECT_LE(plan::trial_bytes(*sample), room);
    std::vector<TensorType> types;
    for (const plan::Operand& input : sample->inputs) types.push_back(input.type);
    EXPECT_EQ(sample->op.infer(types).shape, sample->output.shape());
    if (sample->op.has_nest()) verify(sample->nest(), types);
  }
  EXPECT_GT(sampled, 50);
}

}  // namespace
}  // namespace camshaft::testing
