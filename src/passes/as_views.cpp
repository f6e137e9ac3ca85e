#include "passes/as_views.h"

#include <algorithm>

namespace camshaft::passes {
namespace {

/// The loops whose counters are the digits of `offset`, the most significant first.
std::optional<std::vector<int>> digits_of(Dim offset, const Shape& shape) {
  const Indices at = counters(shape);
  std::vector<int> loops;
  for (Dim unit = 1; offset != 0;) {
    const auto digit = std::ranges::find_if(at, [&](const Dim& counter) {
      const Atom* const atom = counter.as_atom();
      return atom != nullptr && offset.step_along(atom->number) == unit;
    });
    if (digit == at.end()) return std::nullopt;
    offset = offset - *digit * unit;
    unit *= shape[digit - at.begin()];
    loops.insert(loops.begin(), static_cast<int>(digit - at.begin()));
  }
  return loops;
}

}  // namespace

Value* as_views(ops::Builder& builder, Value* source, const Indices& at, const Shape& shape) {
  if (product(shape) == 0 || inside(at, source->shape()) != Expr::literal(true)) return nullptr;
  Indices starts;
  Shape counts;
  std::vector<int> order;
  for (const Dim& index : at) {
    starts.push_back(index.at(Indices(shape.size())));
    const std::optional<std::vector<int>> loops = digits_of(index - starts.back(), shape);
    if (!loops) return nullptr;
    counts.push_back(product(permuted(shape, *loops)));
    order.insert(order.end(), loops->begin(), loops->end());
  }
  for (int loop = 0; loop < std::ssize(shape); ++loop) {
    if (shape[loop] == 1) order.push_back(loop);
  }
  if (!std::ranges::is_permutation(order, identity_permutation(static_cast<int>(shape.size()))))
    return nullptr;

  for (int axis = 0; axis < std::ssize(at); ++axis)
    source = builder.slice(source, axis, starts[axis], counts[axis]);
  return builder.transpose(builder.reshape(source, permuted(shape, order)), inverse_permutation(order));
}

}  // namespace camshaft::passes
