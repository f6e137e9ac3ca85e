// Sums over codes, in place of sums over what they stand for.
#include <algorithm>
#include <limits>

#include "ir/queries.h"
#include "ops/pool.h"
#include "ops/product_of.h"
#include "ops/taps.h"
#include "passes/codes.h"
#include "passes/products.h"
#include "passes/zero_points.h"

namespace camshaft::passes {
namespace {

/// One side of a product.
struct Factor {
  const Node* conversion;  // The Dequantize, whose inputs the grid loads.
  Value* codes;
  ops::Grid grid;
  Indices at;  // Where the product's nest reads it.

  [[nodiscard]] Expr scale(ops::Operands& in) const {
    return loaded_through(in, grid.scale.at(at), *conversion);
  }
  [[nodiscard]] Expr zero(ops::Operands& in) const {
    return loaded_through(in, grid.zero.at(at), *conversion);
  }
  /// By the position in `codes`.
  [[nodiscard]] Expr own_zero(ops::Operands& in) const {
    return loaded_through(in, grid.zero, *conversion).cast_to(DType::i64);
  }
};

std::optional<Factor> factor_of(const Node& product, const Nest& nest, int slot) {
  const auto* dequantize = made_by<ops::Dequantize>(product.inputs[slot]);
  if (dequantize == nullptr) return std::nullopt;
  const Node* conversion = product.inputs[slot]->producer;
  Expr load = nest.statistics[0].element.operands()[slot];
  if (load.kind() == Expr::Kind::cast) load = Expr(load.operands()[0]);
  return Factor{conversion, conversion->inputs[0], dequantize->grid, load.plain_indices().value()};
}

std::optional<std::string> obstacle_to_fp8(const Node& node, const Factor& a, const Factor& b) {
  if (a.codes->dtype() != DType::f8e4m3fn || b.codes->dtype() != DType::f8e4m3fn)
    return fmt::format("no tactic multiplies {} by {}", a.codes->dtype(), b.codes->dtype());
  if (a.grid.has_zero() || b.grid.has_zero()) return "its FP8 factors have zero points";
  const auto* conv = node.op.as<ops::Conv>();
  if (conv != nullptr && conv->groups > 1) return "FP8 has no grouped convolution";
  return std::nullopt;
}

/// Why the codes cannot be multiplied, if they cannot.
std::optional<std::string> obstacle(const Node& node, const Nest& nest, const Factor& a, const Factor& b) {
  for (const Factor* factor : {&a, &b}) {
    if (size_of(factor->codes->dtype()) > 1)
      return fmt::format("a factor is quantised to {}", factor->codes->dtype());
    const bool varies_by_pixel = node.op.is<ops::Conv>() && factor->grid.index_mask() >> 2 != 0;
    if (varies_by_pixel || factor->grid.at(factor->at).index_mask() >> nest.rank() != 0)
      return "the scale of a factor changes along the sum";
  }
  if (a.codes->constant && b.codes->constant) return "both factors are constants";
  if (is_float(a.codes->dtype()) || is_float(b.codes->dtype())) return obstacle_to_fp8(node, a, b);

  const int64_t largest_term =
      int64_t{255} * (b.grid.has_zero() || b.codes->dtype() == DType::u8 ? 255 : 128);
  const int64_t most_terms = std::numeric_limits<int32_t>::max() / largest_term;
  const Dim terms = product(nest.window);
  if (proven_at_most(terms, most_terms)) return std::nullopt;
  return fmt::format("a sum of {} terms could overflow 32 bits, which hold {}{}", terms, most_terms,
                     terms.is_constant() ? "" : "; give that size a range");
}

/// Why a product stays in float whose factor in `slot` is the only one with `codes`.
std::string_view lack_of_codes(const Node& node, int slot, const Value& codes) {
  if (codes.constant) return "only its weights are quantised";
  // Importing expands a quantised vector as it does a bias, so nothing shows whether this was one.
  const Value& other = *node.inputs[1 - slot];
  const bool is_vector =
      node.op.is<ops::MatMul>() && other.constant && other.shape()[other.rank() - 1 - slot] == 1;
  return is_vector ? "its weights are a vector" : "only one of its factors is quantised";
}

/// Constant weights less their zero point, if all of them then fit in i8.
Value* centred_weights(ops::Builder& builder, const Factor& b) {
  ops::Operands in({b.codes});
  const ops::Dequantize centring = {DType::i16, {.zero = b.own_zero(in)}};
  const auto is_constant = [](const Value* value) { return value->constant.has_value(); };
  if (!std::ranges::all_of(in.values(), is_constant)) return nullptr;
  std::vector<Tensor> tensors;
  for (const Value* value : in.values()) tensors.push_back(value->constant.value());
  const Tensor centred = evaluate(centring, tensors, {DType::i16, b.codes->shape()});
  const bool fits = std::ranges::all_of(centred.values<int16_t>(),
                                        [](int16_t code) { return std::in_range<int8_t>(code); });
  return fits ? builder.constant(centred.converted(DType::i8)) : nullptr;
}

/// Makes the second factor i8, with no zero point if that can be had.
void make_signed(ops::Builder& builder, Factor& b) {
  if (Value* centred = b.grid.has_zero() ? centred_weights(builder, b) : nullptr) {
    b.codes = centred;
    b.grid.zero = Dim(0);
  } else if (b.codes->dtype() == DType::u8) {
    b.codes = builder.add(ops::Dequantize{DType::i8, {.zero = Dim(128)}}, {b.codes});
    b.grid.zero = b.grid.zero - 128;
  } else {
    b.codes = builder.cast(b.codes, DType::i8);
  }
}

/// Surrounds the input with its zero point.
Value* padded_with_zero_point(ops::Builder& builder, const Factor& a, const ops::Window& window) {
  TensorType type = a.codes->type;
  for (size_t j = 0; j < window.size(); ++j) type.shape[j + 2] += window[j].pad_before + window[j].pad_after;
  return builder.map(type, [&](ops::Operands& in, Indices at) {
    for (size_t j = 0; j < window.size(); ++j) at[j + 2] = at[j + 2] - window[j].pad_before;
    const Expr code = in.load(a.codes, at);
    return select(inside(at, a.codes->shape()), code, a.own_zero(in));
  });
}

ops::Conv without_padding(ops::Conv conv) {
  for (ops::WindowAxis& axis : conv.window) axis.pad_before = axis.pad_after = 0;
  return conv;
}

/// The site's op, for integer factors that are now as back ends take them.
Op prepare_integers(const Site& site, ops::Builder& builder, Factor& a, Factor& b) {
  constexpr double largest_border_table = 1 << 16;
  if (is_small(a.codes->dtype())) a.codes = builder.cast(a.codes, DType::i8);
  make_signed(builder, b);
  const auto* conv = site.node().op.as<ops::Conv>();
  if (conv == nullptr || !a.grid.has_zero()) return site.node().op;
  const double cases = border_cases(conv->window);
  if (cases == 1 || cases * site.count(Shape{b.codes->shape()[0]}) <= largest_border_table) return *conv;
  a.codes = padded_with_zero_point(builder, a, conv->window);
  return without_padding(*conv);
}

/// The zero point that padding should read as, if `totals_of_padding` can make up for it.
std::optional<double> zero_in_padding(const Op& op, const Factor& a, const Factor& b) {
  const auto* conv = op.as<ops::Conv>();
  if (conv == nullptr || !a.grid.has_zero() || border_cases(conv->window) == 1 || b.grid.has_zero() ||
      !b.codes->constant || b.codes->constant->size() == 0)
    return std::nullopt;
  ops::Operands in;
  return number_of(a.own_zero(in));
}

/// The sum of the products of the codes less their zero points, as `type`.
Expr centred_sum(ops::Builder& builder, ops::Operands& in, Op op, const Factor& a, const Factor& b,
                 const Shape& output, DType type) {
  Expr sum = Expr::result(0, b.codes->dtype());
  if (const std::optional<double> zero = zero_in_padding(op, a, b)) {
    const ops::Conv conv = *op.as<ops::Conv>();
    const Totals padding = totals_of_padding(builder, conv.window, a.codes->shape(),
                                             b.codes->constant.value(), static_cast<int32_t>(*zero), output);
    sum = sum + in.load(padding.value, padding.at);
    op = without_padding(conv);
  }
  sum = sum.cast_to(type);
  const auto take_away = [&](const Factor& factor, const Totals& totals) {
    const Expr total = in.load(totals.value, totals.at).cast_to(type);
    sum = sum - total * factor.zero(in).cast_to(type);
  };
  if (a.grid.has_zero()) {
    take_away(a, totals_of_second(builder, op, a.codes, b.codes, output,
                                  [&](ops::Operands& own) { return b.own_zero(own); }));
  }
  if (b.grid.has_zero()) take_away(b, totals_of_first(builder, op, a.codes, output));
  return sum;
}

/// The `epilogue` of `node` with `result` for its sum, loading through `in`.
Expr ending_with(ops::Operands& in, const Expr& epilogue, const Node& node, const Expr& result) {
  return rewrite(loaded_through(in, epilogue, node),
                 [&](const Expr& e) { return e.kind() == Expr::Kind::result ? result : e; });
}

/// Operands for an epilogue, which never shares a slot with the `count` inputs that its step reads for
/// itself.
ops::Operands after_own_inputs(size_t count) { return ops::Operands(std::vector<Value*>(count)); }

Value* replace_with(const Site& site, Op op, std::vector<Value*> own, const ops::Operands& in) {
  std::vector<const Node*> parts;
  for (size_t slot = 0; slot < own.size(); ++slot) parts.push_back(site.node().inputs[slot]->producer);
  parts.push_back(&site.node());
  own.insert(own.end(), in.values().begin() + std::ssize(own), in.values().end());
  Value* result = site.add(std::move(op), std::move(own), parts);
  result->type.dtype = site.output()->dtype();
  return result;
}

}  // namespace

Value* multiply_codes(const Site& site) {
  Node& node = site.node();
  const ops::Product* original = ops::product_of(node.op);
  if (original == nullptr || multiplies_codes(node) || original->operands == DType::f64) return nullptr;
  if (made_by<ops::Dequantize>(node.inputs[0]) == nullptr &&
      made_by<ops::Dequantize>(node.inputs[1]) == nullptr)
    return nullptr;
  const auto refuse = [&](std::string_view reason) -> Value* {
    if (node.note.empty()) node.note = fmt::format("not in 8 bits: {}", reason);
    return nullptr;
  };
  const Nest nest = node.nest();
  std::optional<Factor> a = factor_of(node, nest, 0);
  std::optional<Factor> b = factor_of(node, nest, 1);
  if (!a || !b) return refuse(lack_of_codes(node, a ? 0 : 1, *(a ? a : b).value().codes));
  if (const std::optional<std::string> reason = obstacle(node, nest, *a, *b)) return refuse(*reason);

  ops::Builder builder(site.graph(), node.origins, &node);
  const Op op = is_float(b->codes->dtype()) ? node.op : prepare_integers(site, builder, *a, *b);
  const DType type = arithmetic_type(original->operands);
  ops::Operands in = after_own_inputs(2);
  Expr sum = centred_sum(builder, in, op, *a, *b, nest.shape, type);
  const Expr left = a->scale(in).cast_to(type);
  sum = sum * (left * b->scale(in).cast_to(type));
  if (original->has_bias)
    sum = sum + in.load(node.inputs[2], Indices{counters(nest.shape)[column_axis(node)]});
  const ops::Product product = {.operands = b->codes->dtype(),
                                .epilogue = ending_with(in, original->epilogue, node, sum)};
  return replace_with(site, with_product(op, product), {a->codes, b->codes}, in);
}

Value* pool_codes(const Site& site) {
  const Node& node = site.node();
  const auto* pool = node.op.as<ops::Pool>();
  const auto* dequantize = pool != nullptr ? made_by<ops::Dequantize>(node.inputs[0]) : nullptr;
  if (dequantize == nullptr || pool->reduction != Reduction::sum || dequantize->grid.index_mask() >> 2 != 0)
    return nullptr;
  const Node& conversion = *node.inputs[0]->producer;
  Value* codes = conversion.inputs[0];
  if (codes->constant || size_of(codes->dtype()) > 1 || is_small(codes->dtype())) return nullptr;

  const DType type = arithmetic_type(dequantize->dtype);
  const Indices at = counters(site.output()->shape());
  ops::Operands in = after_own_inputs(1);
  Expr sum = Expr::result(0, codes->dtype()).cast_to(type);
  if (dequantize->grid.has_zero()) {
    Expr offset = loaded_through(in, dequantize->grid.zero, conversion).cast_to(type);
    for (size_t j = 0; const ops::WindowAxis& axis : pool->window) {
      const Dim taps = ops::taps_within(axis, at[j + 2], 0, codes->shape()[j + 2]);
      offset = offset * Expr(axis.pad_before == 0 && axis.pad_after == 0 ? axis.size : taps).cast_to(type);
      ++j;
    }
    sum = sum - offset;
  }
  sum = sum * loaded_through(in, dequantize->grid.scale, conversion).cast_to(type);
  return replace_with(
      site, ops::Pool{pool->window, Reduction::sum, ending_with(in, pool->epilogue, node, sum)}, {codes}, in);
}

}  // namespace camshaft::passes
