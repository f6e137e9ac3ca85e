// Where a float model gets 8 bits, and what precision each layer is left with.
#include "passes/scheme.h"

#include <cmath>

#include "fixture.h"
#include "ops/conv.h"
#include "ops/product_of.h"
#include "ops/views.h"
#include "passes/weight_codes.h"

namespace camshaft::testing {
namespace {

using ::testing::HasSubstr;

double relative_error(const Tensor& got, const Tensor& expected) {
  const std::vector<double> wanted = values_of(expected);
  double error = 0;
  double norm = 0;
  for (size_t k = 0; const double value : values_of(got)) {
    error = std::hypot(error, value - wanted[k]);
    norm = std::hypot(norm, wanted[k++]);
  }
  return error / norm;
}

class Schemes : public PassTest {
 protected:
  /// Gives `value`'s node a name by which a pattern can find it.
  static Value* named(const std::string& name, Value* value) {
    value->producer->origins = {name};
    return value;
  }

  Value* times(Value* x, double factor) {
    return unary(x, [=](const Expr& e) { return e * factor; });
  }

  /// Names every tensor as the importer would, and measures its range on the test's own inputs.
  void calibrate() {
    std::vector<Tensor> tensors(graph.value_count());
    const auto record = [&](Value& value, const Tensor& tensor) {
      value.name = fmt::format("t{}", value.id);
      tensors[value.id] = tensor;
      const auto [low, high] = std::ranges::minmax(tensor.converted(DType::f32).values<float>());
      scheme.ranges[value.name] = {std::min(low, 0.0F), std::max(high, 0.0F)};
    };
    for (size_t port = 0; const Tensor& tensor : random_inputs()) record(*graph.inputs()[port++], tensor);
    for (const Node& step : graph.nodes()) {
      std::vector<Tensor> inputs;
      for (const Value* each : step.inputs) inputs.push_back(each->constant.value_or(tensors[each->id]));
      record(*step.output(), evaluate(step.op, inputs, step.output()->type));
    }
  }

  /// Each step as "name:stored type", and a product as "name(operand type):stored type". Views are left out.
  std::string steps(double tolerance = 0.025) {
    if (scheme.ranges.empty()) calibrate();
    const std::vector<Tensor> expected = evaluate(graph, random_inputs());
    passes::optimize(graph, scheme, Reporter());
    for (size_t port = 0; const Tensor& got : evaluate(graph, random_inputs()))
      EXPECT_LT(relative_error(got, expected[port++]), tolerance) << graph.str();

    std::vector<std::string> parts;
    for (const Node& step : graph.nodes()) {
      if (ops::is_view(step.op)) continue;
      const ops::Product* product = ops::product_of(step.op);
      const std::string operands = product != nullptr ? fmt::format("({})", product->operands) : "";
      parts.push_back(fmt::format("{}{}:{}", step.op.name(), operands, step.output()->dtype()));
    }
    return join(parts, " ");
  }

  /// A picture through a first layer that stays in float.
  Value* features() { return relu(conv(input({1, 3, 6, 6}), 16, 5)); }
  void head(Value* x) { output(conv(x, 4)); }

  passes::Scheme scheme = {.precision = Precision::int8};
};

TEST(Patterns, CoverAWholeNameWithStarsForAnyText) {
  for (const char* pattern : {"*", "/a/b.1/Conv", "/a/*", "*Conv", "/a*b*Conv", "**/Conv*", "*/*/*/*"})
    EXPECT_TRUE(passes::matches_pattern(pattern, "/a/b.1/Conv")) << pattern;
  for (const char* pattern : {"", "Conv", "/a/", "/a/b?1/Conv", "*conv", "/a/b.1/Conv*v", "*Conv*Conv"})
    EXPECT_FALSE(passes::matches_pattern(pattern, "/a/b.1/Conv")) << pattern;
}

TEST(WeightCodes, RoundSoThatErrorsCancelOverEachChannelsTapsAndOverEachFilter) {
  const Tensor weights = random_tensor(DType::f32, {5, 40, 3, 3}, 1);
  const auto [codes, scales] = passes::code_weights(weights, 0, DType::i8);
  for (int filter = 0, k = 0; filter < 5; ++filter) {
    double of_filter = 0;
    for (int channel = 0; channel < 40; ++channel) {
      double of_channel = 0;
      for (int tap = 0; tap < 9; ++tap, ++k) {
        const double error =
            weights.values<float>()[k] / scales.values<float>()[filter] - codes.values<int8_t>()[k];
        EXPECT_LT(std::abs(error), 1);
        of_channel += error;
      }
      EXPECT_LT(std::abs(of_channel), 1);
      of_filter += of_channel;
    }
    EXPECT_LT(std::abs(of_filter), 0.501);
  }
}

TEST(WeightCodes, GiveEachColumnOfAMatrixItsOwnScale) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const Tensor weights = tensor_of(DType::f32, {3, 3}, {254, 0, 1, 0.8, 0, nan, 0.6, 0, 1});
  const auto [codes, scales] = passes::code_weights(weights, 1, DType::i8);
  EXPECT_THAT(values_of(codes), ::testing::ElementsAre(127, 0, 0, 1, 0, 0, 0, 0, 0));
  EXPECT_THAT(values_of(scales), ::testing::ElementsAre(2, ::testing::Gt(0), ::testing::IsNan()));
}

TEST_F(Schemes, EachLayerWritesTheCodesThatTheNextReads) {
  Value* x = max_pool(features(), 3);
  Value* block = relu(binary(Fn::add, conv(relu(conv(x, 16, 3)), 16, 3), x));
  head(relu(conv(block, 16)));
  EXPECT_EQ(steps(), "Conv(f16):u8 Pool:u8 Conv(i8):u8 Conv(i8):u8 Conv(i8):f16 Conv(f16):f32");
  EXPECT_THAT(node(0).note, HasSubstr("too few input channels"));
  EXPECT_THAT(graph.nodes().back().note, HasSubstr("head"));
  EXPECT_EQ(node(2).note, "");
}

TEST_F(Schemes, TheCpuKeepsTheRestInFp32) {
  scheme.has_fp16 = false;
  head(relu(conv(features(), 16, 3)));
  EXPECT_EQ(steps(), "Conv(f32):u8 Conv(i8):f32 Conv(f32):f32");
}

TEST_F(Schemes, SlicesAndConcatsShareOneGridAndNeedNoStep) {
  Value* entered = silu(conv(features(), 32));
  Value* half = slice(entered, 1, 16, 16);
  Value* link = binary(Fn::add, silu(conv(half, 16, 3)), half);
  head(conv(concat({slice(entered, 1, 0, 16), half, link, max_pool(link, 3)}, 1), 16));
  EXPECT_EQ(steps(), "Conv(f16):u8 Conv(i8):u8 Conv(i8):u8 Pool:u8 Concat:u8 Conv(i8):f16 Conv(f16):f32");
}

TEST_F(Schemes, ASymmetricThresholdStillGivesUnsignedCodesAfterARelu) {
  head(conv(conv(max_pool(features(), 3), 16, 3), 16, 3));
  calibrate();
  for (auto& [name, range] : scheme.ranges) range = {-range.magnitude(), range.magnitude()};
  EXPECT_EQ(steps(), "Conv(f16):u8 Pool:u8 Conv(i8):i8 Conv(i8):f16 Conv(f16):f32");
}

TEST_F(Schemes, AZeroPointFitsALopsidedRangeEvenWhereAConvolutionPads) {
  head(conv(silu(conv(silu(conv(features(), 16)), 16, 3)), 16));
  EXPECT_EQ(steps(), "Conv(f16):u8 Conv(i8):u8 Conv(i8):u8 Conv(i8):f16 Conv(f16):f32");
}

TEST_F(Schemes, AConcatOfUnlikeRangesStaysInFloat) {
  Value* x = features();
  head(conv(concat({times(conv(x, 16), 100), unary(conv(x, 16), Fn::sigmoid)}, 1), 16));
  EXPECT_EQ(steps(), "Conv(f16):u8 Conv(i8):f16 Conv(i8):f16 Concat:f16 Conv(f16):f16 Conv(f16):f32");
  EXPECT_THAT(node(4).note, HasSubstr("different ranges"));
}

TEST_F(Schemes, ATensorWithNoRangeLeavesItsReaderInFloat) {
  Value* unknown = relu(conv(features(), 16));
  head(conv(relu(conv(unknown, 16)), 16));
  calibrate();
  scheme.ranges.erase(unknown->name);
  EXPECT_EQ(steps(), "Conv(f16):u8 Conv(i8):f16 Conv(f16):u8 Conv(i8):f16 Conv(f16):f32");
  EXPECT_THAT(node(2).note, HasSubstr("no range"));
}

TEST_F(Schemes, AnOutputThatALayerAlsoReadsIsNotRounded) {
  Value* x = features();
  output(x);
  head(conv(x, 16));
  EXPECT_EQ(steps(), "Conv(f16):f32 Map:u8 Conv(i8):f16 Conv(f16):f32");
}

TEST_F(Schemes, AttentionAndTheResidualStreamStayInFloat) {
  scheme.precision = Precision::fp8;
  Value* stream = matmul(input({6, 4}), weights({4, 16}));
  Value* normal = softmax(stream, 1);
  const auto project = [&](Value* x) { return matmul(x, weights({16, 16}, 0.25)); };
  Value* queries = project(normal);
  Value* scores = softmax(matmul(queries, transpose(queries, {1, 0})), 1);
  output(project(binary(Fn::add, project(matmul(scores, project(normal))), stream)));
  EXPECT_EQ(steps(0.1),
            "MatMul(f16):f16 Reduce:f8e4m3fn MatMul(f8e4m3fn):f16 MatMul(f8e4m3fn):f16 Attention:f8e4m3fn "
            "MatMul(f8e4m3fn):f16 MatMul(f16):f32");
}

TEST_F(Schemes, ALoneLayerIsNoHead) {
  output(conv(input({1, 16, 4, 4}), 16, 3));
  EXPECT_EQ(steps(), "Map:i8 Conv(i8):f32");
}

TEST_F(Schemes, LayersMayShareWeights) {
  Value* shared = weights({16, 16, 1, 1}, 0.25);
  head(conv_with(relu(conv_with(features(), shared)), shared));
  EXPECT_EQ(steps(), "Conv(f16):u8 Conv(i8):u8 Conv(i8):f16 Conv(f16):f32");
}

TEST_F(Schemes, TheLastOverrideOutranksEarlierOnesAndEveryDefault) {
  Value* x = features();
  for (const char* name : {"/body/a", "/body/b", "/body/c", "/neck"}) x = relu(named(name, conv(x, 16)));
  output(named("/head", conv(x, 4)));
  scheme.overrides = {{"/body/*", Precision::fp32}, {"*/b", Precision::int8}, {"/head", Precision::int8}};
  scheme.lifted = {"/body/b", "/neck"};
  EXPECT_EQ(steps(), "Conv(f16):f32 Conv(f32):u8 Conv(i8):f32 Conv(f32):f32 Conv(f16):u8 Conv(i8):f32");
  EXPECT_THAT(node(1).note, HasSubstr("\"/body/*\""));
  EXPECT_THAT(node(4).note, HasSubstr("lifted"));
}

TEST_F(Schemes, AnFp32LayerAmongFp16OnesReadsAndStoresFp32) {
  scheme = {.precision = Precision::fp16, .overrides = {{"wide", Precision::fp32}}};
  head(max_pool(max_pool(named("wide", conv(max_pool(features(), 3), 16)), 3), 3));
  EXPECT_EQ(steps(5e-3), "Conv(f16):f16 Pool:f32 Conv(f32):f32 Pool:f16 Pool:f16 Conv(f16):f32");
}

TEST_F(Schemes, Bf16TakesWhatIsOutOfFp16sRange) {
  scheme.precision = Precision::bf16;
  head(conv(max_pool(conv(times(input({1, 8, 4, 4}), 1e6), 8), 3), 8));
  EXPECT_THAT(steps(2e-2),
              ::testing::AllOf(HasSubstr("Conv(bf16):f32"), ::testing::Not(HasSubstr("Conv(f"))));
}

TEST_F(Schemes, Bf16NarrowsAsFp16Does) {
  scheme.precision = Precision::bf16;
  head(max_pool(features(), 3));
  EXPECT_EQ(steps(2e-2), "Conv(bf16):bf16 Pool:bf16 Conv(bf16):f32");
}

TEST_F(Schemes, Tf32OnlyPermitsRounding) {
  scheme.precision = Precision::tf32;
  head(features());
  EXPECT_EQ(steps(1e-5), "Conv(f32):f32 Conv(f32):f32");
  EXPECT_TRUE(op<ops::Conv>(1).product.may_use_tf32);
}

}  // namespace
}  // namespace camshaft::testing
