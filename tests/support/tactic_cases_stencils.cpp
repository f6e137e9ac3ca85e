#include "ops/stencil.h"
#include "support/tactic_cases.h"

namespace camshaft::testing {
namespace {

using ops::Stencil;

Stencil::Filter summed(ops::Window window) {
  return {.window = std::move(window), .totals = {{Reduction::sum, Stencil::sum()}}};
}

/// With a bias, so that what lies beyond its result is not zero by luck.
Stencil::Filter activated(ops::Window window, std::vector<Statistic> totals = {}) {
  const Expr biased = Stencil::sum() + Stencil::parameter(0);
  return {std::move(window), 2, max(biased, biased * Stencil::parameter(1)), std::move(totals)};
}

ops::WindowAxis padded_by(int64_t size, int64_t before, int64_t after) { return {size, 1, 1, before, after}; }

/// Planar, with rows that are padded to 16 bytes.
TacticCase stencil_case(std::string name, const Stencil& op, const Shape& shape,
                        std::vector<Sizes> sizes = {{}}) {
  const plan::Operand input = padded({DType::f32, shape}, {0, 1, 2, 3});
  const plan::Operand table = random_constant(DType::f32, {shape[1], op.columns()}, 0.2);
  return make_case(std::move(name), op, {input, table},
                   padded(op.infer(std::array{input.type, table.type}), {0, 1, 2, 3}), std::move(sizes));
}

}  // namespace

void add_stencil_cases(Cases& cases) {
  const auto total = [](int number) { return Expr::result(number); };
  cases.push_back(stencil_case(
      "stencil_two_chains_of_sums",
      Stencil::of({{summed(square(9)), summed(square(9))}, {summed(square(3)), summed(square(7))}},
                  {max(total(0), total(3)), total(1) - total(2)}),
      {2, 3, 37, 50}));

  const std::vector<Statistic> extremes = {{Reduction::max, Stencil::sum() * Stencil::parameter(1)},
                                           {Reduction::min, call(Fn::abs, Stencil::sum())}};
  cases.push_back(
      stencil_case("stencil_open_with_uneven_padding",
                   Stencil::of({{activated({padded_by(4, 0, 1), padded_by(3, 2, 2)}),
                                 activated({padded_by(1, 0, 0), padded_by(6, 1, 4)}, extremes),
                                 summed({padded_by(5, 3, 1), padded_by(2, 1, 0)})}},
                               {total(0) + total(1) * total(2)}),
                   {Dim::symbol(0, "images"), 2, Dim::symbol(1, "height", {3}), Dim::symbol(2, "width", {1})},
                   {{0, 5, 5}, {1, 3, 1}, {1, 140, 9}, {1, 4, 270}, {2, 21, 35}}));

  cases.push_back(stencil_case("stencil_channels_out",
                               Stencil::of({{activated(square(5)), activated(square(5))}}), {2, 2, 35, 43}));

  TacticCase strided =
      stencil_case("stencil_wide_filter_channels_last",
                   Stencil::of({{activated({padded_by(2, 0, 0), padded_by(33, 16, 16)})}}), {1, 5, 19, 41});
  strided.problem.inputs[0] = misaligned(pixels(DType::f32, strided.problem.inputs[0].shape()));
  strided.problem.output = pixels(DType::f32, strided.problem.output.shape(), 3);
  cases.push_back(std::move(strided));
}

}  // namespace camshaft::testing
