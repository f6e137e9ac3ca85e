// Tensor cores would take such a picture with its few channels padded to a vector, and multiply mostly zeros.
// That takes a copy too, so laying each patch out as one pixel adds no step.
#include <algorithm>

#include "ops/conv.h"
#include "ops/map.h"
#include "passes/rules.h"
#include "passes/storage.h"

namespace camshaft::passes {

Value* unfold_patches(const Site& site) {
  constexpr int64_t most_channels = 4;
  constexpr int64_t longest_stem_stride = 4;  // A GPU's kernel for stems reads those as they lie.
  const Node& node = site.node();
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || conv->groups != 1 || conv->window.size() != 2 || !is_half(conv->product.operands) ||
      !node.inputs[1]->constant)
    return nullptr;
  const auto cuts_patches = [](const ops::WindowAxis& axis) {
    return axis.size > longest_stem_stride && axis == ops::WindowAxis{axis.size, axis.size};
  };
  const Shape& filters = node.inputs[1]->shape();
  const Shape patch(filters.begin() + 1, filters.end());
  if (!std::ranges::all_of(conv->window, cuts_patches) || patch[0] == 0 || patch[0].value() > most_channels)
    return nullptr;

  Shape shape = site.output()->shape();
  shape[1] = product(patch);
  const Indices at = counters(shape);
  const Indices tap = unflatten(at[1], patch);
  const Expr element = Expr::load(0, node.inputs[0]->dtype(),
                                  ops::window_source(conv->window, at, tap[0], std::span(tap).subspan(1)));
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = site.add(ops::Map{{conv->product.operands, shape}, element}, {inputs[0]}, std::array{&node});
  inputs[1] = site.graph().add_constant(
      node.inputs[1]->constant.value().reshaped({filters[0].value(), shape[1].value(), 1, 1}));
  return site.replacement(ops::Conv{ops::Window(2), 1, conv->product}, std::move(inputs));
}

}  // namespace camshaft::passes
