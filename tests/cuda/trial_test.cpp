// The tuner's check of a candidate, on kernels that are wrong on purpose.
#include "cuda/trial.h"

#include <gmock/gmock.h>

#include "cuda/device_test.h"
#include "cuda/tactics/tactics.h"
#include "ir/saturation.h"
#include "ops/map.h"
#include "ops/reduce.h"
#include "support/tensors.h"

namespace camshaft::cuda {
namespace {

/// Each element times `factor`.
Problem scaling(DType dtype, int64_t count, double factor) {
  const Operand elements = Operand::dense({dtype, {count}});
  ops::Map map = ops::Map::copy(elements.type);
  map.body = map.body * Expr::number(factor, map.body.type());
  return {map, {elements}, elements};
}

class Trials : public DeviceTest, public ::testing::WithParamInterface<DType> {
 protected:
  [[nodiscard]] Kernel general_kernel(const Problem& problem) const {
    const plan::Field<Kernel> field = gather_offers(problem, target_);
    return field.offers[field.general].make();
  }
};

TEST_P(Trials, RejectWrongKernels) {
  const Problem right = scaling(GetParam(), 1000, 100);
  const Problem other_arithmetic = scaling(GetParam(), 1000, 102);
  const Problem too_short = scaling(GetParam(), 999, 100);
  const Problem too_long = scaling(GetParam(), 1001, 100);
  const std::array problems = {&right, &other_arithmetic, &too_short, &too_long};

  const plan::Cache cache("");
  KernelStore store(Nvrtc::find(driver().version / 1000), target_.sm, cache);
  TrialGround ground(Context::for_device(0), target_.sm, store);
  const auto trial =
      ground.start(right, general_kernel(right), [&](size_t i) { return general_kernel(*problems.at(i)); });
  const auto objection_to = [&](size_t candidate) {
    return testing::error_from(Error::Kind::device, [&] { trial->check_and_time(candidate, 0); });
  };

  // Straight after a right kernel, so that its results would fill any gap if they were left behind.
  EXPECT_GT(trial->check_and_time(0, 0), 0);
  const char* const one_astray = is_float(GetParam()) ? "wrote beside it, in 1 places" : "1 elements differ";
  EXPECT_THAT(objection_to(2), ::testing::HasSubstr(one_astray));
  EXPECT_THAT(objection_to(3), ::testing::HasSubstr(one_astray));
  EXPECT_THAT(objection_to(1), ::testing::HasSubstr("elements differ from the general tactic's"));
  EXPECT_GT(trial->check_and_time(0, 0), 0);
}

/// The sums of pairs of elements, which come out as steps from 0 to 100, and `offset` more.
Problem requantized_pairs(DType dtype, double offset) {
  const Operand pairs = Operand::dense({dtype, {500, 2}});
  const Expr sum = Expr::result(0, dtype).cast_to(DType::f32);
  const Expr steps = call(Fn::abs, sum) * (is_float(dtype) ? 50 : 0.375);
  const Nest nest = {{500},
                     {2},
                     {},
                     {{Reduction::sum, Expr::load(0, dtype, counters(pairs.shape()))}},
                     saturate(steps + offset, DType::i8)};
  return {ops::Reduce{DType::i8, nest}, {pairs}, Operand::dense({DType::i8, {500}})};
}

using RequantizingTrials = Trials;

TEST_P(RequantizingTrials, AllowOneStepOnlyWhereSumsRound) {
  const DType dtype = GetParam();
  const std::array problems = {requantized_pairs(dtype, 0), requantized_pairs(dtype, 0.5),
                               requantized_pairs(dtype, 1.02)};
  const plan::Cache cache("");
  KernelStore store(Nvrtc::find(driver().version / 1000), target_.sm, cache);
  TrialGround ground(Context::for_device(0), target_.sm, store);
  const auto trial = ground.start(problems[0], general_kernel(problems[0]),
                                  [&](size_t i) { return general_kernel(problems.at(i)); });
  if (is_float(dtype)) {
    EXPECT_GT(trial->check_and_time(1, 0), 0);
  }
  EXPECT_THAT(
      testing::error_from(Error::Kind::device, [&] { trial->check_and_time(is_float(dtype) ? 2 : 1, 0); }),
      ::testing::HasSubstr("elements differ"));
}

INSTANTIATE_TEST_SUITE_P(, RequantizingTrials, ::testing::Values(DType::f32, DType::i8),
                         [](const auto& test) { return std::string(name_of(test.param)); });
INSTANTIATE_TEST_SUITE_P(, Trials, ::testing::Values(DType::f32, DType::f16, DType::i32),
                         [](const auto& test) { return std::string(name_of(test.param)); });

}  // namespace
}  // namespace camshaft::cuda
