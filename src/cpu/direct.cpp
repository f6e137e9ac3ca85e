// Convolution and matrix product on the shared main loop. It reads any strides, so views need no copies.
#include "base/numeric.h"
#include "cpu/packing.h"
#include "cpu/tactics.h"
#include "cpu/x86.h"
#include "ops/conv.h"
#include "ops/product_of.h"

namespace camshaft::cpu {
namespace {

Kernel conv_kernel(const plan::Problem& problem, const ops::Conv& conv, const Panels& panels, int threads) {
  const Shape& filter = problem.inputs[1].shape();
  const Dim columns = filter[0] / conv.groups;
  const ProductOperands operands = pack_operands(problem, panels, threads);
  const auto prepare = [=, window = conv.window, groups = conv.groups](const Sizes& sizes) {
    const plan::Operand& input = operands.input.layout();
    ProductGeometry geometry = {.patches = Patches::of_window(window, input, sizes),
                                .columns = columns.evaluate(sizes),
                                .channels = filter[1].evaluate(sizes),
                                .channel_step = input.strides[1].evaluate(sizes)};
    geometry.rows = geometry.patches.rows();
    for (int64_t group = 0; group < groups; ++group) {
      geometry.parts.push_back({.first_column = group * geometry.columns,
                                .input_offset = group * geometry.channels * geometry.channel_step,
                                .matrix = group,
                                .bias = group});
    }
    return launch_product(operands, std::move(geometry), panels, sizes, threads);
  };
  return {prepare, operands.weight_bytes()};
}

ProductGeometry matmul_geometry(const plan::Operand& a, const Shape& b, const Shape& output,
                                bool has_bias_for_each, const Sizes& sizes) {
  std::vector<int64_t> extents = evaluate(output, sizes);
  std::vector<int64_t> strides = evaluate(a.strides, sizes);
  ProductGeometry geometry = {.columns = extents.back(),
                              .channels = a.shape().back().evaluate(sizes),
                              .channel_step = strides.back()};
  extents.pop_back();
  geometry.patches = Patches::of_rows(extents, strides);

  const std::vector<int64_t> matrices = evaluate(std::span(b).first(b.size() - 2), sizes);
  // Rows make one part for as long as they meet the same matrix.
  size_t distinct = matrices.size();
  while (distinct > 0 && matrices[distinct - 1] == 1) --distinct;
  geometry.rows = product(to_shape(std::span(extents).subspan(distinct))).value();
  std::vector<int64_t> position(distinct);
  do {
    int64_t matrix = 0;
    for (size_t axis = 0; axis < distinct; ++axis)
      matrix = matrix * matrices[axis] + position[axis] % matrices[axis];
    geometry.parts.push_back({.first_row = std::ssize(geometry.parts) * geometry.rows,
                              .matrix = matrix,
                              .bias = has_bias_for_each ? matrix : 0});
  } while (next_position(position, std::span(extents).first(distinct)));
  return geometry;
}

Kernel matmul_kernel(const plan::Problem& problem, const Panels& panels, int threads) {
  const ProductOperands operands = pack_operands(problem, panels, threads);
  const auto prepare = [=, b = problem.inputs[1].shape(),
                        output = problem.output.shape()](const Sizes& sizes) {
    const plan::Operand& a = operands.input.layout();
    return launch_product(operands,
                          matmul_geometry(a, b, output, adds_128(a.dtype(), panels.multiplier()), sizes),
                          panels, sizes, threads);
  };
  return {prepare, operands.weight_bytes()};
}

std::vector<const simd::Multiplier*> multipliers_for(DType operands) {
  const simd::Products& products = simd::products();
  if (is_float(operands)) return {&products.floats};
  std::vector all = {&products.pairs, products.quads, products.lanes == most_lanes ? x86::amx() : nullptr};
  std::erase(all, nullptr);
  return all;
}

double direct_cycles(const plan::Problem& problem, const Panels& panels, int64_t columns) {
  const simd::Multiplier& multiplier = panels.multiplier();
  const auto rows =
      static_cast<int64_t>(usual_count(problem, problem.output.shape())) / std::max<int64_t>(columns, 1);
  const auto depth = static_cast<int64_t>(usual_count(problem, problem.nest().window));
  const double weight_words =
      usual_count(problem, problem.inputs[1].shape()) / static_cast<double>(multiplier.group());
  return static_cast<double>(round_up(rows, multiplier.tiles.front().rows)) *
             static_cast<double>(multiplier.words_for(depth)) * panels.cycles(columns) +
         weight_words * cycles_to_fetch_weight;
}

}  // namespace

Offers offer_direct(const plan::Problem& problem, const Target& target) {
  const ops::Product* const product = ops::product_of(problem.op);
  if (product == nullptr) return {};
  if (std::optional<plan::Decline> refusal = decline_unless_floats_or_bytes(problem)) return *refusal;

  const auto* const conv = problem.op.as<ops::Conv>();
  const Shape& output = problem.output.shape();
  const int64_t columns = problem.at_usual(conv != nullptr ? output[1] / conv->groups : output.back());
  Offers offers;
  for (const simd::Multiplier* multiplier : multipliers_for(product->operands)) {
    const Panels panels(columns, *multiplier);
    offers.add(fmt::format("{}{}{}x{}", multiplier->name, multiplier->name.empty() ? "" : " ",
                           panels.tile_rows(), panels.width()),
               microseconds(direct_cycles(problem, panels, columns)), [=, &problem] {
                 return conv != nullptr ? conv_kernel(problem, *conv, panels, target.threads)
                                        : matmul_kernel(problem, panels, target.threads);
               });
  }
  return offers;
}

}  // namespace camshaft::cpu
