// Each primitive against answers worked by hand, and its reference evaluation against its nest.
#include <gmock/gmock.h>

#include <numeric>

#include "ops/builder.h"
#include "ops/conv.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/views.h"
#include "support/tensors.h"

namespace camshaft::testing {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace)
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor floats(std::vector<int64_t> shape, const std::vector<double>& values) {
  return tensor_of(DType::f32, std::move(shape), values);
}

/// 1, 2, 3 and so on.
Tensor counting(std::vector<int64_t> shape, DType dtype = DType::f32) {
  std::vector<double> values(Tensor(dtype, shape).size());
  std::iota(values.begin(), values.end(), 1);
  return tensor_of(dtype, std::move(shape), values);
}

std::vector<TensorType> types_of(const std::vector<Tensor>& tensors) {
  std::vector<TensorType> types(tensors.size());
  std::ranges::transform(tensors, types.begin(), [](const Tensor& tensor) { return type_of(tensor); });
  return types;
}

/// The reference's answer, having checked that the nest for `types` gives the same.
Tensor run(const Op& op, const std::vector<Tensor>& inputs, const std::vector<TensorType>& types,
           const Sizes& sizes) {
  Tensor reference = evaluate(op, inputs, op.infer(types), sizes);
  const Nest nest = op.nest(types);
  verify(nest, types);
  Tensor looped(reference.dtype(), reference.shape());
  evaluate_nest(nest, {inputs, std::span(&looped, 1), sizes});
  EXPECT_TRUE(near(looped, reference, 1e-6)) << op.str() << "\n" << nest.str();
  return reference;
}

Tensor run(const Op& op, const std::vector<Tensor>& inputs) { return run(op, inputs, types_of(inputs), {}); }

std::vector<double> values(const Op& op, const std::vector<Tensor>& inputs) {
  return values_of(run(op, inputs));
}

std::string refusal(const Op& op, const std::vector<Tensor>& inputs) {
  return error_from(Error::Kind::model, [&] { (void)op.infer(types_of(inputs)); });
}

TEST(Conv, ByHand) {
  EXPECT_THAT(values(Conv{{{2}, {2}}}, {counting({1, 1, 3, 3}), counting({1, 1, 2, 2})}),
              ElementsAre(37, 47, 67, 77));
  const WindowAxis spread = {.size = 2, .stride = 2, .dilation = 2, .pad_before = 1, .pad_after = 1};
  EXPECT_THAT(values(Conv{{spread}}, {counting({1, 1, 5}), floats({1, 1, 2}, {10, 1})}),
              ElementsAre(2, 24, 40));
  const Product relu = {DType::f32, true, max(Expr::result(), 0)};
  EXPECT_THAT(
      values(Conv{{{1}}, 2, relu}, {counting({1, 4, 1}), counting({2, 2, 1}), floats({2}, {-9, 100})}),
      ElementsAre(0, 125));
}

TEST(Conv, MatchesItsNestAtOpenSizes) {
  const Dim batch = Dim::symbol(0, "batch");
  const Dim height = Dim::symbol(1, "height");
  const Conv conv = {{{3, 2, 1, height % 2, 1}, {2, 1, 2, 0, 3}}, 2, Product::of(DType::f32, true)};
  for (const int64_t size : {4, 5}) {
    const std::vector inputs = {random_tensor(DType::f32, {2, 6, size, 3}, 1),
                                random_tensor(DType::f32, {4, 3, 3, 2}, 2),
                                random_tensor(DType::f32, {4}, 3)};
    std::vector<TensorType> types = types_of(inputs);
    types[0].shape = {batch, 6, height, 3};
    EXPECT_THAT(run(conv, inputs, types, {2, size}).shape(), ElementsAre(2, 4, size - 2, 4));
  }
}

TEST(Conv, RefusesWhatDoesNotFit) {
  const Conv conv = {{{3}, {3}}};
  EXPECT_THAT(refusal(conv, {counting({1, 8, 8, 3}), counting({4, 3, 3, 3})}), HasSubstr("NHWC"));
  EXPECT_THAT(refusal(conv, {counting({1, 3, 1, 8}), counting({4, 3, 3, 3})}),
              HasSubstr("spans 3 along axis 2"));
  EXPECT_THAT(refusal(Conv{{{1}}, 2}, {counting({1, 2, 1}), counting({3, 1, 1})}), HasSubstr("2 groups"));
}

TEST(MatMul, ByHand) {
  EXPECT_THAT(values(MatMul{}, {counting({2, 3}), counting({3, 2})}), ElementsAre(22, 28, 49, 64));
  EXPECT_THAT(values(MatMul{Product::of(DType::i32, true)},
                     {counting({1, 2}, DType::i32), counting({2, 2}, DType::i32), counting({2}, DType::i32)}),
              ElementsAre(8, 12));
  EXPECT_THAT(values(MatMul{}, {counting({1, 0}), counting({0, 2})}), ElementsAre(0, 0));
  EXPECT_THAT(refusal(MatMul{}, {counting({2, 3}), counting({2, 3})}),
              HasSubstr("3 columns but the second has 2"));
}

TEST(MatMul, RoundsItsFactorsButNotItsSum) {
  const Product product = {DType::f16, false, Expr::result() - 2048};
  EXPECT_THAT(values(MatMul{product}, {floats({1, 2}, {2049, 0.5}), floats({2, 1}, {1, 1})}),
              ElementsAre(0.5));
}

TEST(MatMul, RepeatsBatchAxesOfEitherFactor) {
  EXPECT_THAT(values(MatMul{}, {counting({2, 1, 1, 1}), counting({1, 3, 1, 1})}),
              ElementsAre(1, 2, 3, 2, 4, 6));
  EXPECT_THAT(run(MatMul{}, {counting({2, 1, 3, 4}), counting({2, 5, 4, 2})}).shape(),
              ElementsAre(2, 5, 3, 2));
  EXPECT_THAT(run(MatMul{}, {counting({2, 3, 4}), counting({4, 5})}).shape(), ElementsAre(2, 3, 5));
}

TEST(Pool, LeavesOutThePadding) {
  const Window window = {{2, 2, 1, 1, 1}};
  const Tensor x = floats({1, 1, 4}, {-1, -2, -3, -4});
  EXPECT_THAT(values(Pool{window}, {x}), ElementsAre(-1, -2, -4));
  EXPECT_THAT(values(Pool{window, Reduction::sum, Expr::result() / 2}, {x}), ElementsAre(-0.5, -2.5, -2));
}

TEST(Reduce, SumsAlongAWindow) {
  const Expr element = Expr::load(0, DType::i32, counters(Shape{2, 3}));
  const Nest nest = {{2}, {3}, {}, {{Reduction::sum, element}}, Expr::result(0, DType::i32)};
  EXPECT_THAT(values(Reduce{DType::i32, nest}, {counting({2, 3}, DType::i32)}), ElementsAre(6, 15));
}

TEST(Reduce, LaterStatisticsUseEarlierOnes) {
  const Expr shifted = Expr::load(0, DType::f32, counters(Shape{2, 2})) - Expr::result(0);
  const Nest softmax = {
      .shape = {2, 2},
      .across = {0},
      .statistics = {{Reduction::max, shifted.operands()[0]}, {Reduction::sum, call(Fn::exp, shifted)}},
      .body = call(Fn::exp, shifted) / Expr::result(1)};
  EXPECT_TRUE(near(run(Reduce{DType::f32, softmax}, {floats({2, 2}, {1000, 0, 1000, std::log(3)})}),
                   floats({2, 2}, {0.5, 0.25, 0.5, 0.75}), 1e-6));
}

TEST(Map, ReadsZeroOutsideAndNarrowsAsItStores) {
  const Expr previous = Expr::load(0, DType::i64, Indices{Dim::index(0, 3) - 1});
  EXPECT_THAT(values(Map{{DType::u8, {3}}, previous * 200}, {counting({3}, DType::i64)}),
              ElementsAre(0, 200, 144));
}

TEST(Views, ByHand) {
  const Tensor x = counting({2, 3});
  EXPECT_THAT(values(Transpose{{1, 0}}, {x}), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(run(Transpose{{2, 0, 1}}, {counting({2, 3, 4}, DType::u8)}).shape(), ElementsAre(4, 2, 3));
  EXPECT_THAT(values(Slice{{2, 2}, {0, 2}, {1, -2}}, {x}), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(values(Slice{{1, 3}, {1, 0}, {INT64_MAX, 1}}, {x}), ElementsAre(4, 5, 6));
  EXPECT_THAT(values(Concat{1}, {counting({2, 1}), counting({2, 0}), counting({2, 2}, DType::f16)}),
              ElementsAre(1, 1, 2, 2, 3, 4));
  EXPECT_THAT(refusal(Transpose{{1, 1}}, {x}), HasSubstr("not an order"));
  EXPECT_THAT(refusal(Slice{{2, 2}, {0, 2}, {1, 1}}, {x}), HasSubstr("index 3 is outside axis 1"));
  EXPECT_THAT(refusal(Concat{0}, {x, counting({2, 2})}), HasSubstr("cannot join"));
  EXPECT_THAT(refusal(Reshape{{4}}, {x}), HasSubstr("has 6 elements"));
}

TEST(Reshape, KeepsRowMajorOrderBetweenAnyTwoShapes) {
  const Dim n = Dim::symbol(0, "n");
  const std::vector<Shape> shapes = {{12 * n},  {n, 12},    {3, 4 * n},      {1, n, 2, 6, 1},
                                     {4, n, 3}, {2 * n, 6}, {2, 2, 1, 3, n}, {3, 1, 2, 2 * n}};
  for (const int64_t size : {0, 1, 5}) {
    for (const Shape& from : shapes) {
      const Tensor x = counting(evaluate(from, Sizes{size}));
      for (const Shape& to : shapes) {
        EXPECT_EQ(values_of(run(Reshape{to}, {x}, {{DType::f32, from}}, {size})), values_of(x));
        EXPECT_EQ(values(Reshape{to_shape(evaluate(to, Sizes{size}))}, {x}), values_of(x));
      }
    }
  }
}

TEST(Builder, LeavesAVastRepetitionToItsReaders) {
  Graph graph;
  ops::Builder builder(graph);
  Value* row = builder.constant(counting({1, 8}));
  const auto repeated = [&](int64_t rows) {
    return builder.map({row->dtype(), {rows, 8}},
                       [&](ops::Operands& in, const Indices& at) { return in.broadcast(row, at); });
  };
  EXPECT_TRUE(repeated(1000)->constant);
  EXPECT_FALSE(repeated(1 << 18)->constant);
}

TEST(Builder, FoldsWhatIsConstantAndSkipsWhatChangesNothing) {
  Graph graph;
  Builder builder(graph);
  Value* x = graph.add_input("x", {DType::f32, {2, 3}});
  EXPECT_EQ(builder.slice(builder.transpose(builder.reshape(x, {2, 3}), {0, 1}), 1, 0, 3), x);
  const Value* folded = builder.slice(builder.constant(counting({2, 3})), 1, 2, 1);
  EXPECT_THAT(values_of(folded->constant.value()), ElementsAre(3, 6));
  EXPECT_TRUE(graph.nodes().empty());

  const auto ones = [](Operands&, const Indices&) { return Expr::literal(1.0F); };
  EXPECT_FALSE(builder.map({DType::f32, {1 << 25}}, ones)->constant);
  EXPECT_THAT(error_from(Error::Kind::model, [&] { builder.map({DType::f32, {1 << 25, 1 << 25}}, ones); }),
              HasSubstr("the limit is 1.0 TiB"));
}

TEST(Builder, BroadcastsAnOpenSizeThatTurnsOutToBeOne) {
  Graph graph;
  Value* x = graph.add_input("x", {DType::f32, {graph.add_symbol("n", {}, 1)}});
  graph.add_output("y", Builder(graph).map({DType::f32, {3}}, [&](Operands& in, const Indices& at) {
    return in.broadcast(x, at);
  }));
  EXPECT_THAT(values_of(evaluate(graph, std::array{counting({1})})[0]), ElementsAre(1, 1, 1));
  EXPECT_THAT(values_of(evaluate(graph, std::array{counting({3})})[0]), ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace camshaft::testing
