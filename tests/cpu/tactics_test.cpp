// Every offer of every tactic against the reference, on each instruction set that this CPU has.
#include "cpu/tactics.h"

#include <hwy/targets.h>

#include <cstring>

#include "cpu/dataflow.h"
#include "cpu/memory.h"
#include "ir/saturation.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "support/tactic_cases.h"
#include "support/tensors.h"

namespace camshaft::cpu {
namespace {

using testing::GuardedBlock;
using testing::TacticCase;

/// Runs on scratch memory that holds NaNs, and checks that the kernel stays inside it.
testing::KernelCall call_of(const Kernel& kernel, const plan::Problem& problem) {
  return [&](const Sizes& sizes, std::span<const GuardedBlock> inputs, GuardedBlock& output) {
    if (product(problem.output.shape()).evaluate(sizes) == 0) return;
    const Launch launch = kernel.prepare(sizes);
    const Block scratch(launch.scratch_bytes + 4096);
    std::memset(scratch.data(), 0xff, scratch.bytes());
    std::vector<const std::byte*> pointers;
    for (const GuardedBlock& input : inputs)
      pointers.push_back(input.bytes.size() == 0 ? nullptr : input.bytes.data() + input.first);
    launch.run({pointers, output.bytes.data() + output.first, scratch.data()});
    EXPECT_EQ(
        std::count(scratch.data() + launch.scratch_bytes, scratch.data() + scratch.bytes(), std::byte{0xff}),
        4096);
  };
}

void check_every_offer(const TacticCase& test, std::string_view except = "") {
  std::vector<testing::Trial> trials;
  for (const Sizes& sizes : test.sizes) trials.emplace_back(test.problem, sizes);

  // Three threads share few tasks unevenly.
  const int64_t supported = hwy::SupportedTargets();
  const std::vector<std::pair<int64_t, int>> settings = {
      {supported, 1}, {supported, 3}, {HWY_AVX2, 1}, {HWY_SSE4, 1}, {HWY_SCALAR | HWY_EMU128, 1}};
  for (const auto& [instructions, threads] : settings) {
    if ((supported & instructions) == 0) continue;
    hwy::SetSupportedTargetsForTest(supported & instructions);
    for (const auto& offer : plan::gather_offers(tactics(), test.problem, Target{threads}).offers) {
      if (offer.tactic == except) continue;
      const Kernel kernel = offer.make();
      for (const testing::Trial& trial : trials) {
        EXPECT_TRUE(trial.check(call_of(kernel, test.problem)))
            << test.name << ": " << offer.str() << " on " << threads << " threads, instruction sets "
            << instructions;
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

class CpuTactics : public ::testing::TestWithParam<TacticCase> {};

TEST_P(CpuTactics, MatchTheReference) { check_every_offer(GetParam()); }

INSTANTIATE_TEST_SUITE_P(, CpuTactics, ::testing::ValuesIn(testing::tactic_cases()),
                         [](const auto& test) { return test.param.name; });

/// A 1x1 convolution whose first filter's sums are all NaN.
TacticCase poisoned_conv(std::string name, const Expr& epilogue) {
  const plan::Operand x = testing::pixels(DType::f32, {1, 16, 5, 7});
  plan::Operand bias = testing::random_constant(DType::f32, {16});
  bias.constant.value().values<float>()[0] = std::numeric_limits<float>::quiet_NaN();
  return testing::make_case(std::move(name), ops::Conv{testing::square(1), 1, {DType::f32, true, epilogue}},
                            {x, testing::random_constant(DType::f32, {16, 16, 1, 1}), bias}, x);
}

TEST(CpuEpilogues, KeepNaN) {
  const Expr sum = Expr::result();
  check_every_offer(poisoned_conv("relu", max(sum, 0)));
  check_every_offer(poisoned_conv("clip", min(max(sum, 0), 6)));
  check_every_offer(poisoned_conv("sigmoid", call(Fn::sigmoid, sum)));
  check_every_offer(poisoned_conv("silu", sum * call(Fn::sigmoid, sum)));
}

TEST(CpuEpilogues, MayUseTheSumBesideAnActivation) {
  const Expr sum = Expr::result();
  check_every_offer(poisoned_conv("silu_and_sum", sum * call(Fn::sigmoid, sum) - sum));
}

TEST(CpuFunctions, HoldOverTheWholeRangeOfExponents) {
  const plan::Operand x = testing::row_major(DType::f32, {20000});
  const Expr unit = Expr::load(0, DType::f32, counters(x.shape()));
  for (const Fn fn : {Fn::exp, Fn::sigmoid, Fn::erf, Fn::tanh, Fn::log}) {
    for (const double scale : {3, 120})
      check_every_offer(
          testing::make_case(std::string(name_of(fn)), ops::Map{x.type, call(fn, unit * scale)}, {x}, x));
  }
}

TEST(CpuReductions, LongSumsKeepTheirSmallTerms) {
  constexpr int64_t length = 300'000;
  const plan::Operand x = testing::row_major(DType::f32, {16});
  const Expr element = call(Fn::abs, Expr::load(0, DType::f32, counters(x.shape()))) + 0.1;
  const Nest nest = {x.shape(), {length}, {}, {{Reduction::sum, element}}};
  const TacticCase test = testing::make_case("long_sum", ops::Reduce{DType::f32, nest}, {x}, x);

  const Tensor values = testing::random_tensor(DType::f32, {16}, 1);
  Tensor sums(DType::f32, {16});
  const Kernel kernel = offer_general(test.problem, {}).list.at(0).make();
  const Launch launch = kernel.prepare({});
  const Block scratch(launch.scratch_bytes);
  launch.run({std::array{values.data()}, sums.data(), scratch.data()});
  for (size_t i = 0; i < 16; ++i)
    EXPECT_NEAR(sums.values<float>()[i] / (std::abs(values.values<float>()[i]) + 0.1) / length, 1, 1e-5);
}

/// Deep and wide enough to be cut into blocks, bands and stripes, with padding on one side only.
TEST(CpuProducts, SurviveBeingCutUp) {
  for (const auto& [channels, filters, side] : {std::array<int64_t, 3>{70, 300, 9}, {17, 70, 37}}) {
    const plan::Operand x = testing::pixels(DType::f32, {2, channels, side, side + 1});
    const ops::Window window = {{3, 1, 1, 2, 0}, {3, 1, 1, 0, 1}};
    check_every_offer(
        testing::make_case("cut_up", ops::Conv{window},
                           {x, testing::random_constant(DType::f32, {filters, channels, 3, 3}, 0.1)},
                           testing::pixels(DType::f32, ops::windowed_shape(window, x.type, filters))));
  }
}

/// Depths that end in a part of a run, and rows whose elements are no neighbours.
TEST(CpuProducts, TakeRunsOfDepthWhereThereAreAny) {
  for (const int64_t depth : {3, 30, 516, 1030}) {
    const plan::Operand weights = testing::random_constant(DType::f32, {depth, 150}, 0.1);
    for (const std::vector<int>& order : {std::vector{0, 1}, std::vector{1, 0}}) {
      check_every_offer(testing::make_case("runs", ops::MatMul{},
                                           {testing::padded({DType::f32, {29, depth}}, order), weights},
                                           testing::row_major(DType::f32, {29, 150})),
                        "general");
    }
  }
}

TEST(CpuAttention, TakesEveryCaseInFp32) {
  testing::Cases cases;
  testing::add_attention_cases(cases);
  for (TacticCase& test : cases) {
    ops::Attention attention = *test.problem.op.as<ops::Attention>();
    attention.operands = DType::f32;
    test.problem.op = attention;
    test.problem.output.type.dtype = DType::f32;
    for (plan::Operand& factor : std::span(test.problem.inputs).first(ops::Attention::own_inputs).subspan(1))
      factor.type.dtype = DType::f32;  // The queries stay halves, to be widened.
    EXPECT_EQ(offer_attention(test.problem, {}).list.size(), 1) << test.name;
    check_every_offer(test);
  }
}

TEST(CpuAttention, GivesNaNOrZeroesForRowsWithNoFinitePeak) {
  using enum ops::Attention::Zeroes;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const plan::Operand shifts = plan::Operand::of_constant(
      testing::tensor_of(DType::f32, {5}, {0, -infinity, infinity, std::nan(""), -300}));
  const Indices at = counters(Shape{2, 5, 19});
  const Expr shift = Expr::load(3, DType::f32, Indices{at[1]});
  for (const Expr& score :
       {Expr::result() + shift, select(equal(Expr(at[2]), 2), shift, Expr::result() * 90)}) {
    for (const auto zeroes : {none, hidden, undefined}) {
      check_every_offer(testing::make_case(
          "peaks", ops::Attention{.score = score, .zeroes = zeroes, .operands = DType::f32},
          {testing::row_major(DType::f32, {1, 5, 1}), testing::row_major(DType::f32, {2, 1, 19}),
           testing::random_constant(DType::f32, {2, 19, 3}), shifts},
          testing::row_major(DType::f32, {2, 5, 3})));
    }
  }
}

/// Goes through `values` again and again.
plan::Operand repeating(DType dtype, const Shape& shape, const std::vector<double>& values) {
  std::vector<double> all(product(shape).value());
  for (size_t i = 0; i < all.size(); ++i) all[i] = values[i % values.size()];
  return plan::Operand::of_constant(testing::tensor_of(dtype, evaluate(shape), all));
}

/// Its output is the exact sums, and some tactic other than the general one must take it.
void check_integer_conv(const ops::Window& window, int64_t groups, const plan::Operand& x,
                        const plan::Operand& filters) {
  const Dim& count = filters.shape()[0];
  const TacticCase test =
      testing::make_case(fmt::format("{} by {}", x.type, filters.type),
                         ops::Conv{window, groups, ops::Product::of(DType::i8, true)},
                         {x, filters, repeating(DType::i32, {count}, {-70000, 3, 1 << 24})},
                         testing::pixels(DType::i32, ops::windowed_shape(window, x.type, count)));
  EXPECT_NE(plan::gather_offers(tactics(), test.problem, Target{}).offers.front().tactic, "general");
  check_every_offer(test, "general");
}

/// Two products of 255 and -128 overflow 16 bits, and 1,152 of them leave the integers that an f32 holds.
TEST(CpuIntegers, SumsOfExtremesAreExact) {
  for (const auto& [dtype, value] : {std::pair{DType::u8, 255}, {DType::i8, -128}, {DType::i8, 127}}) {
    const plan::Operand x = repeating(dtype, {1, 129, 3, 4}, {static_cast<double>(value)});
    for (const double weight : {-128, 127})
      check_integer_conv(testing::square(3), 1, x, repeating(DType::i8, {5, 129, 3, 3}, {weight}));
  }
}

TEST(CpuIntegers, ProductsSurviveBeingCutUp) {
  const std::vector<double> weights = {-128, 127, 5, -77, 0, 101, -1};
  for (const DType dtype : {DType::u8, DType::i8}) {
    for (const auto& [channels, filters, side, groups] : {std::array<int64_t, 4>{250, 70, 5, 1},
                                                          {64, 270, 3, 1},
                                                          {3, 20, 23, 1},
                                                          {18, 36, 6, 2},
                                                          {40, 40, 9, 40}}) {
      check_integer_conv({{3, 1, 1, 2, 0}, {3, 1, 1, 0, 1}}, groups,
                         testing::pixels(dtype, {2, channels, side, side + 1}),
                         repeating(DType::i8, {filters, channels / groups, 3, 3}, weights));
    }
    const plan::Operand a = testing::row_major(dtype, {2, 3, 35, 67});
    check_every_offer(testing::make_case("changing_matrices", ops::MatMul{ops::Product::of(DType::i8)},
                                         {a, testing::row_major(DType::i8, {1, 3, 67, 41})},
                                         testing::row_major(DType::i32, {2, 3, 35, 41})));
  }
}

TEST(CpuIntegers, NarrowLanesChangeNoValue) {
  const Shape shape = {5, 37};
  const std::vector<plan::Operand> inputs = {
      repeating(DType::i32, shape, {0x1p31 - 1, -0x1p31, 70000, -1, 0, 300, 0x1p24 + 1}),
      repeating(DType::u8, shape, {255, 0, 128, 1}), repeating(DType::i8, shape, {-128, 127, -1})};
  const auto input = [&](int slot) { return Expr::load(slot, inputs[slot].dtype(), counters(shape)); };
  const Expr word = input(0);
  const Expr difference = input(1) - input(2);
  for (const Expr& body :
       {word + difference, word * word, max(word + difference, 0), min(word, difference * 1000),
        (word * difference).cast_to(DType::i32), input(2).cast_to(DType::u8) + 1,
        select(word < 0, difference, word - 1), difference * 9'000'000, input(2)}) {
    for (const DType dtype : {DType::f32, DType::i64, DType::i32, DType::u8}) {
      const plan::Operand output = testing::row_major(dtype, shape);
      check_every_offer(testing::make_case(
          body.str(), ops::Map{output.type, is_float(dtype) ? body.cast_to(dtype) : body}, inputs, output));
    }
  }
}

TEST(CpuIntegers, SaturationKeepsItsMeaningInsideClips) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double nan = std::nan("");
  const std::vector<plan::Operand> inputs = {
      repeating(DType::f32, {45},
                {nan, -nan, infinity, -infinity, 3e9, -3e9, 0.5, 1.5, -2.5, 127.5, 255.5, 40000, -128.6}),
      repeating(DType::f32, {3}, {20.5, nan, -500})};
  const Expr x = Expr::load(0, DType::f32, counters(inputs[0].shape()));
  const auto bound = [](int64_t i) { return Expr::load(1, DType::f32, Indices{i}); };
  for (const Expr& clipped : {x, x * 2 + 0.5, max(x, 0), min(max(x, -2), bound(0)), max(min(x, 1), bound(0)),
                              max(x, bound(1)), min(x, bound(2))}) {
    for (const DType dtype : {DType::i8, DType::u8}) {
      const plan::Operand output = testing::row_major(dtype, {45});
      check_every_offer(
          testing::make_case(clipped.str(), ops::Map{output.type, saturate(clipped, dtype)}, inputs, output));
    }
  }
}

TEST(CpuIntegers, RequantisingNeedsNoWideLanes) {
  const plan::Operand bytes = testing::row_major(DType::u8, {64});
  const Expr skip = Expr::load(0, DType::u8, counters(bytes.shape())).cast_to(DType::f32);
  const Expr real = Expr::result(0, DType::i8).cast_to(DType::f32) * 0.5 + 3 + skip * 0.25;
  const Dataflow flow = make_dataflow({.shape = bytes.shape(), .body = saturate(max(real, 0), DType::u8)},
                                      std::span(&bytes, 1), bytes, {});
  EXPECT_EQ(std::ranges::count(flow.expressions.back(), DType::i64, &Operation::type), 0);
  EXPECT_EQ(std::ranges::count_if(flow.expressions.back(), &Operation::is_arithmetic), 2);
}

}  // namespace
}  // namespace camshaft::cpu
