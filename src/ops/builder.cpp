#include "ops/builder.h"

#include <algorithm>

#include "base/error.h"
#include "ir/queries.h"
#include "ops/map.h"
#include "ops/views.h"

namespace camshaft::ops {
namespace {

// A fuzzer would otherwise spend its time on folding, which its instrumentation makes far slower still.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr double sanitizer_slowdown = 1024;
#else
constexpr double sanitizer_slowdown = 1;
#endif

double least_count(std::span<const Dim> shape) {
  double count = 1;
  for (const Dim& size : shape) count *= static_cast<double>(std::max<int64_t>(size.range().least, 0));
  return count;
}

double least_bytes(const TensorType& type) {
  return least_count(type.shape) * static_cast<double>(size_of(type.dtype));
}

bool is_known_now(const Nest& nest) {
  return is_static(nest.extents()) &&
         std::ranges::none_of(post_order(nest.expressions()), [](const Expr& expr) {
           return expr.kind() == Expr::Kind::integer && uses_symbols(expr.dim());
         });
}

/// Folding is done by the reference, which is slow, and its results are kept. What is beyond these limits is
/// computed by each run, unless it is no larger than what the model brought, as with a step on its weights.
bool is_small_enough_to_fold(const Op& op, std::span<const TensorType> inputs, const TensorType& output) {
  constexpr double most_bytes = 0x1p26 / sanitizer_slowdown;
  constexpr double most_joined_bytes = 0x1p28 / sanitizer_slowdown;
  constexpr double most_work = 0x1p28 / sanitizer_slowdown;
  double largest_input = 0;
  for (const TensorType& input : inputs) largest_input = std::max(largest_input, least_count(input.shape));
  const double work = least_count(op.has_nest() ? op.nest(inputs).extents() : output.shape);
  // Repeating a few rows of a table many times is quicker done by whoever reads them.
  constexpr double many = 0x1p20;
  constexpr double most_repeats = 64;
  const auto* map = op.as<Map>();
  if (map != nullptr && map->body.kind() == Expr::Kind::load &&
      work > std::max(many, most_repeats * largest_input))
    return false;
  return work <= largest_input ||
         (work <= most_work && least_bytes(output) <= (op.is<Concat>() ? most_joined_bytes : most_bytes));
}

std::optional<Tensor> try_folding(const Op& op, std::span<Value* const> inputs,
                                  std::span<const TensorType> types, const TensorType& output) {
  std::vector<Tensor> tensors;
  for (const Value* input : inputs) {
    if (!input->constant) return std::nullopt;
    tensors.push_back(*input->constant);
  }
  if (!is_static(output.shape) || (op.has_nest() && !is_known_now(op.nest(types)))) return std::nullopt;
  if (!is_small_enough_to_fold(op, types, output)) return std::nullopt;
  return evaluate(op, tensors, output);
}

}  // namespace

Expr Operands::load(Value* value, std::vector<Expr> indices) {
  if (value->constant && value->constant->size() == 1 &&
      inside(indices, value->shape()) == Expr::literal(true))
    return Expr::literal(read_element(*value->constant, 0));
  auto found = std::ranges::find(values_, value);
  if (found == values_.end()) found = values_.insert(found, value);
  return Expr::load(static_cast<int>(found - values_.begin()), value->dtype(), std::move(indices));
}

Expr Operands::load(Value* value, std::span<const Dim> indices) {
  return load(value, std::vector<Expr>(indices.begin(), indices.end()));
}

Expr Operands::broadcast(Value* value, std::span<const Dim> at) {
  ensure(value->shape().size() <= at.size(), "{} cannot be repeated to {} axes", value->type, at.size());
  Indices indices(at.end() - value->rank(), at.end());
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    // Whether an open size is 1 is known only at run time; clamping serves either way.
    const Dim& size = value->shape()[axis];
    if (size == 1) {
      indices[axis] = 0;
    } else if (size.range().least <= 1) {
      indices[axis] = min(indices[axis], size - 1);
    }
  }
  return load(value, indices);
}

Value* Builder::add(Op op, std::vector<Value*> inputs) {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Value* input : inputs) types.push_back(input->type);
  const TensorType output = op.infer(types);
  require(least_bytes(output) <= largest_tensor_bytes, "its result {} would take {}, and the limit is {}",
          output, format_bytes(least_bytes(output)), format_bytes(largest_tensor_bytes));
  if (std::optional<Tensor> folded = try_folding(op, inputs, types, output))
    return constant(*std::move(folded));
  return graph_.add(std::move(op), std::move(inputs), origins_, before_);
}

Value* Builder::map(TensorType type, const std::function<Expr(Operands&, const Indices&)>& body) {
  require(type.rank() <= max_rank, "a tensor has {} axes, and the limit is {}", type.rank(), max_rank);
  Operands operands;
  Expr element = body(operands, counters(type.shape));
  return add(Map{std::move(type), std::move(element)}, operands.values());
}

Value* Builder::cast(Value* value, DType dtype) {
  if (value->dtype() == dtype) return value;
  if (value->constant) return constant(value->constant->converted(dtype));
  return map({dtype, value->shape()},
             [&](Operands& in, const Indices& at) { return in.load(value, at).cast_to(dtype); });
}

Value* Builder::reshape(Value* value, Shape shape) {
  return shape == value->shape() ? value : add(Reshape{std::move(shape)}, {value});
}

Value* Builder::transpose(Value* value, std::vector<int> order) {
  return order == identity_permutation(value->rank()) ? value : add(Transpose{std::move(order)}, {value});
}

Value* Builder::slice(Value* value, int axis, const Dim& start, const Dim& count) {
  if (start == 0 && count == value->shape()[axis]) return value;
  return add(Slice::along(value->shape(), axis, start, count), {value});
}

Value* Builder::concat(std::vector<Value*> values, int axis) {
  return values.size() == 1 ? values[0] : add(Concat{axis}, std::move(values));
}

}  // namespace camshaft::ops
