// Pools and reductions.
#include "ops/pool.h"
#include "ops/reduce.h"
#include "support/tactic_cases.h"

namespace camshaft::testing {
namespace {

using plan::Operand;
using enum DType;

TacticCase pool_case(std::string_view name, const Operand& x, const ops::Pool& pool,
                     std::vector<Sizes> sizes = {{}}) {
  return make_case(fmt::format("pool_{}_{}", name, x.dtype()), pool, {x},
                   pixels(x.dtype(), pool.infer(std::array{x.type}).shape), std::move(sizes));
}

/// The mean of a 3x3 window with one pixel of padding, which is not counted.
Expr mean_without_padding(const Shape& shape) {
  const Indices at = counters(shape);
  const auto taps = [&](int axis) { return min(at[axis] + 2, shape[axis]) - max(at[axis] - 1, 0); };
  return Expr::result() / Expr(taps(2) * taps(3)).cast_to(f32);
}

TacticCase reduce_case(std::string_view name, std::vector<Operand> inputs, const Operand& output,
                       const Nest& nest, std::vector<Sizes> sizes = {{}}) {
  return make_case(fmt::format("reduce_{}", name), ops::Reduce{output.dtype(), nest}, std::move(inputs),
                   output, std::move(sizes));
}

/// Reduces `axes` of the first input, keeping them with size 1.
struct Over {
  Over(const Operand& x, const std::vector<int>& axes) : shape(x.shape()), at(counters(shape)) {
    for (const int axis : axes) {
      at[axis] = Dim::index(x.rank() + static_cast<int>(window.size()), shape[axis]);
      window.push_back(std::exchange(shape[axis], 1));
    }
  }

  Shape shape;
  Shape window;
  Indices at;
};

TacticCase plain_case(std::string_view name, Reduction reduction, const Operand& x,
                      const std::vector<int>& axes, double scale = 1, std::vector<Sizes> sizes = {{}}) {
  const Over over(x, axes);
  const Expr result = Expr::result(0, x.dtype());
  const Nest nest = {over.shape,
                     over.window,
                     {},
                     {{reduction, Expr::load(0, x.dtype(), over.at)}},
                     scale == 1 ? result : result * scale};
  return reduce_case(name, {x}, row_major(x.dtype(), over.shape), nest, std::move(sizes));
}

TacticCase softmax_case(std::string_view name, const Operand& x, int axis, std::vector<Sizes> sizes = {{}}) {
  const Expr value = Expr::load(0, f32, counters(x.shape())) * 8;
  const Expr weight = call(Fn::exp, value - Expr::result(0));
  const Nest nest = {
      x.shape(), {}, {axis}, {{Reduction::max, value}, {Reduction::sum, weight}}, weight / Expr::result(1)};
  return reduce_case(name, {x}, x, nest, std::move(sizes));
}

/// Normalises over `axes`, then scales along `scaled_axis`.
TacticCase norm_case(std::string_view name, const Operand& x, const std::vector<int>& axes, int scaled_axis) {
  const Indices at = counters(x.shape());
  const auto count = static_cast<double>(product(permuted(x.shape(), axes)).value());
  const Expr value = Expr::load(0, f32, at);
  const Expr centred = value - Expr::result(0) / count;
  const Expr body =
      centred / call(Fn::sqrt, Expr::result(1) / count + 1e-5) * Expr::load(1, f32, Indices{at[scaled_axis]});
  const Nest nest = {
      x.shape(), {}, axes, {{Reduction::sum, value}, {Reduction::sum, centred * centred}}, body};
  return reduce_case(name, {x, random_constant(f32, {x.shape()[scaled_axis]})}, x, nest);
}

/// Rows that data picks, some of them outside the table, over their root mean square.
TacticCase embedding_case(const Dim& rows) {
  const Indices at = counters(Shape{rows, 76});
  const Expr row = Expr::load(1, i64, Indices{at[0]}) - 1;
  const Expr value = Expr::load(0, f32, std::vector<Expr>{row, at[1]}) + Expr::load(2, f32, at);
  const Operand output = row_major(f16, {rows, 76});
  const Nest nest = {
      output.shape(), {}, {1}, {{Reduction::sum, value * value}}, value / call(Fn::sqrt, Expr::result())};
  return reduce_case("norm_of_embeddings", {random_constant(f32, {3, 76}), row_major(i64, {rows}), output},
                     output, nest, {{1}, {19}});
}

/// The first position of the largest element.
TacticCase arg_max_case(std::string_view name, const Operand& x, int axis) {
  const Over over(x, {axis});
  const Expr value = Expr::load(0, x.dtype(), over.at);
  const Expr position = select(equal(value, Expr::result(0, x.dtype())), over.at[axis], over.window[0]);
  const Nest nest = {over.shape,
                     over.window,
                     {},
                     {{Reduction::max, value}, {Reduction::min, position}},
                     Expr::result(1, i64)};
  return reduce_case(name, {x}, row_major(i64, over.shape), nest);
}

/// A twentieth of the elements are NaN, so some rows have one and some do not.
TacticCase nan_case(std::string_view name, Reduction reduction, int axis) {
  const Operand x = row_major(f32, {19, 21});
  const Over over(x, {axis});
  const Expr value = call(Fn::sqrt, Expr::load(0, f32, over.at) + 0.9);
  return reduce_case(name, {x}, row_major(f32, over.shape),
                     {over.shape, over.window, {}, {{reduction, value}}});
}

/// Each element sums those before it: the window's bounds depend on the output's position.
TacticCase running_sum_case() {
  const Operand x = row_major(f32, {3, 41});
  const Indices at = counters(x.shape());
  const Expr value = Expr::load(0, f32, Indices{at[0], at[1] - Dim::index(2, 41)});
  return reduce_case("running_sum", {x}, x, {x.shape(), {41}, {}, {{Reduction::sum, value}}});
}

}  // namespace

void add_pool_cases(Cases& cases) {
  const Shape shape = {2, 20, 11, 14};
  for (const DType dtype : {f32, f16}) {
    cases.push_back(pool_case("max_strided", pixels(dtype, {2, 72, 13, 10}), {square(3, 2)}));
    cases.push_back(pool_case("max_of_slice", pixels(dtype, {1, 24, 9, 7}, 48), {square(5)}));
    cases.push_back(
        pool_case("average", pixels(dtype, shape), {square(3), Reduction::sum, mean_without_padding(shape)}));
  }
  // Most of each window is padding, so many maxima are negative.
  cases.push_back(pool_case("max_of_edges", pixels(f32, {2, 20, 2, 3}), {ops::Window(2, {2, 1, 2, 1, 1})}));
  cases.push_back(pool_case("average_of_planes", row_major(f32, shape),
                            {ops::Window(2, {2, 2, 1, 0, 1}), Reduction::sum, Expr::result() * 0.25}));
  cases.push_back(pool_case("max_3d", row_major(u8, {1, 3, 4, 5, 6}),
                            {square(3, 2, 1, 3), Reduction::max, Expr::result(0, u8)}));
  const Shape open = {Dim::symbol(0, "n"), 16, Dim::symbol(1, "height", {.least = 1}), 9};
  cases.push_back(pool_case("max_open", pixels(f16, open), {square(3, 2)}, {{1, 1}, {0, 3}, {2, 12}}));
}

void add_reduce_cases(Cases& cases) {
  using enum Reduction;
  const Dim n = Dim::symbol(0, "n");
  cases.insert(cases.end(),
               {
                   plain_case("inner_long", sum, row_major(f32, {3, 5003}), {1}),
                   plain_case("inner_short", min, misaligned(row_major(f32, {1031, 3})), {1}),
                   plain_case("outer", sum, row_major(f32, {301, 70}), {0}),
                   plain_case("outer_and_inner", max, row_major(f16, {7, 5, 33}), {0, 2}),
                   plain_case("everything", sum, row_major(f32, {37, 41, 43}), {0, 1, 2}, 0x1p-6),
                   plain_case("product_f64", Reduction::product, row_major(f64, {9, 6}), {1}, 64),
                   plain_case("sum_i32", sum, row_major(i32, {5, 300}), {1}),
                   plain_case("all_true", min, row_major(boolean, {50, 3}), {1}),
                   plain_case("open_sum", sum, row_major(f32, {5, n}), {1}, 1, {{0}, {1}, {1100}, {40}}),
                   plain_case("open_max", max, row_major(f32, {n, 18}), {0}, 1, {{0}, {1}, {40}}),
                   plain_case("global_average_f32", sum, pixels(f32, {2, 136, 7, 7}), {2, 3}, 1.0 / 49),
                   plain_case("global_average_f16", sum, pixels(f16, {3, 20, 28, 27}), {2, 3}, 1.0 / 756),
                   nan_case("max_keeps_nan", max, 1),
                   nan_case("min_keeps_nan", min, 0),
                   softmax_case("softmax_rows", row_major(f32, {2, 5, 197}), 2),
                   softmax_case("softmax_long", row_major(f32, {2, 4099}), 1),
                   softmax_case("softmax_strided", row_major(f16, {2, 16, 4, 35}), 1),
                   softmax_case("softmax_channels", pixels(f32, {2, 16, 5, 21}, 48), 1),
                   softmax_case("softmax_open", row_major(f32, {n, n + 1}), 1, {{0}, {1}, {45}}),
                   norm_case("layer_norm_f32", row_major(f32, {2, 9, 200}), {2}, 2),
                   norm_case("layer_norm_f16", pixels(f16, {2, 96, 5, 3}), {1}, 1),
                   norm_case("instance_norm", pixels(f32, {2, 20, 9, 11}), {2, 3}, 1),
                   norm_case("in_parts_instance_norm", pixels(f16, {1, 20, 37, 31}), {2, 3}, 1),
                   plain_case("in_parts_average", sum, pixels(f16, {1, 24, 41, 39}), {2, 3}, 0x1p-6),
                   arg_max_case("in_parts_arg_max", row_major(f32, {2, 9001}), 1),
                   embedding_case(n),
                   arg_max_case("arg_max_rows", row_major(f32, {5, 1000}), 1),
                   arg_max_case("arg_max_ties", row_major(u8, {2, 21, 45}), 1),
                   running_sum_case(),
               });
}

}  // namespace camshaft::testing
