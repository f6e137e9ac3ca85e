#include "passes/stencil_links.h"

#include <algorithm>

#include "ir/queries.h"
#include "ops/conv.h"
#include "ops/map.h"
#include "ops/reduce.h"
#include "ops/views.h"

namespace camshaft::passes {
namespace {

using ops::Stencil;

/// Past these a kernel would run short of registers.
constexpr size_t most_stencil_operations = 160;
constexpr size_t most_totals_of_filter = 4;
/// Exporters spell `zeros_like` as a fill and a cast or two.
constexpr int deepest_fill = 3;

Shape without_ones(Shape shape) {
  std::erase(shape, Dim(1));
  return shape;
}

/// The position in a tensor of `shape` that is `at` in one of `other`, if they differ only in axes of size 1.
std::optional<Indices> same_place(const Shape& shape, const Shape& other, const Indices& at) {
  if (without_ones(shape) != without_ones(other)) return std::nullopt;
  Indices place;
  size_t next = 0;
  for (const Dim& size : shape) {
    while (size != 1 && other[next] == 1) ++next;
    place.push_back(size == 1 ? Dim(0) : at[next++]);
  }
  return place;
}

bool loads_from(const Expr& load, const Shape& shape, const Indices& at) {
  const std::optional<Indices> indices = load.plain_indices();
  return indices && same_place(shape, shape, *indices) == same_place(shape, shape, at);
}

/// `root` with a replacement for each load, unless one has none, or it depends on its position or on a size.
std::optional<Expr> without_loads(const Expr& root,
                                  const std::function<std::optional<Expr>(const Expr&)>& replacement) {
  Expr result = rewrite(root, [&](const Expr& expr) {
    return expr.kind() == Expr::Kind::load ? replacement(expr).value_or(expr) : expr;
  });
  const auto is_foreign = [](const Expr& expr) {
    return expr.kind() == Expr::Kind::load || (expr.kind() == Expr::Kind::integer && !expr.constant());
  };
  const std::vector<Expr> parts = post_order(result);
  if (std::ranges::any_of(parts, is_foreign) || parts.size() > most_stencil_operations) return std::nullopt;
  return result;
}

/// What a load gives in each channel, if that is all that it depends on.
std::optional<Tensor> by_channel(const Expr& load, const Value& value, int channel_loop,
                                 const Dim& channels) {
  const std::optional<Indices> indices = load.plain_indices();
  if (!value.constant || value.dtype() != DType::f32 || !indices ||
      (load.index_mask() & ~(uint64_t{1} << channel_loop)) != 0)
    return std::nullopt;
  Indices loops(channel_loop + 1);
  loops.back() = Dim::index(0, channels);
  if (std::ranges::any_of(*indices, uses_symbols)) return std::nullopt;
  const TensorType type = {DType::f32, {channels}};
  return evaluate(ops::Map{type, Expr::load(0, DType::f32, *indices).at(loops)}, std::array{*value.constant},
                  type);
}

std::optional<Expr> map_formula(const Node& node, const Formulas& known, int depth);

/// What every element of `value` is, if it is a constant or comes of one through at most `depth` Maps.
std::optional<Expr> fill_of(const Value& value, int depth) {
  if (value.constant) {
    const std::optional<Scalar> element = repeated_element(*value.constant);
    return element ? std::optional(Expr::literal(*element)) : std::nullopt;
  }
  if (depth == 0 || value.producer == nullptr) return std::nullopt;
  const std::optional<Expr> formula = map_formula(*value.producer, {}, depth - 1);
  return formula ? std::optional(formula->cast_to(value.dtype())) : std::nullopt;
}

std::optional<Expr> map_formula(const Node& node, const Formulas& known, int depth) {
  const auto* map = node.op.as<ops::Map>();
  if (map == nullptr) return std::nullopt;
  const Shape& shape = map->type.shape;
  return without_loads(map->body, [&](const Expr& load) -> std::optional<Expr> {
    const Value& value = *node.inputs[load.slot()];
    const std::optional<Indices> place = same_place(value.shape(), shape, counters(shape));
    if (!place || !loads_from(load, value.shape(), *place)) return std::nullopt;
    return known.contains(value.id) ? known.at(value.id) : fill_of(value, depth);
  });
}

}  // namespace

bool is_stencil_filter(const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || conv->window.size() != 2 || conv->product.operands != DType::f32 ||
      conv->product.has_epilogue())
    return false;
  const auto is_plain = [](const ops::WindowAxis& axis) {
    const auto is_short = [&](const Dim& pad) {
      return pad.is_constant() && pad.value() >= 0 && pad.value() < axis.size;
    };
    return axis.stride == 1 && axis.dilation == 1 && is_short(axis.pad_before) && is_short(axis.pad_after);
  };
  const auto is_f32 = [](const Value* value) { return value->dtype() == DType::f32; };
  return node.inputs[0]->shape()[1] == conv->groups && node.output()->shape()[1] == conv->groups &&
         std::ranges::all_of(conv->window, is_plain) && is_f32(node.output()) &&
         std::ranges::all_of(node.inputs, is_f32) &&
         std::ranges::all_of(std::span(node.inputs).subspan(1),
                             [](const Value* value) { return value->constant.has_value(); });
}

bool is_read_beyond(const Value& value, const Formulas& known) {
  return value.output_uses > 0 || std::ranges::any_of(value.users, [&](const Node* user) {
           return !known.contains(user->output()->id);
         });
}

std::optional<Expr> elementwise_formula(const Node& node, const Formulas& known) {
  if (!node.op.is<ops::Reshape>()) return map_formula(node, known, deepest_fill);
  const Value& input = *node.inputs[0];
  if (!known.contains(input.id) || without_ones(input.shape()) != without_ones(node.output()->shape()))
    return std::nullopt;
  return known.at(input.id);
}

StencilLink::StencilLink(Node& conv) : nodes_{&conv} {
  // Copies are aligned, which a constant in a model file need not be.
  const auto copy_of = [](const Value* value) {
    return evaluate(ops::Map::copy(value->type), std::array{*value->constant}, value->type);
  };
  weights_ = copy_of(conv.inputs[1]);
  Expr sum = Stencil::sum();
  if (conv.op.as<ops::Conv>()->product.has_bias) {
    parameters_.push_back(copy_of(conv.inputs[2]));
    sum = sum + Stencil::parameter(0);
  }
  formulas_.emplace(conv.output()->id, sum);

  // A Map with two inputs is refused when the first is known, and met again with the second.
  for (size_t visited = 0; visited < nodes_.size();) {
    for (Node* user : nodes_[visited++]->output()->users) {
      if (!formulas_.contains(user->output()->id)) take_map(*user);
    }
  }
  for (const Node* node : nodes_) {
    for (Node* user : node->output()->users) {
      const bool is_taken = formulas_.contains(user->output()->id) ||
                            std::ranges::count(reducers_, user) > 0 || take_reduce(*user);
      if (!is_taken) readers_.push_back(user);
    }
    if (node->output()->output_uses > 0) readers_.push_back(nullptr);
  }
}

/// `root`, an expression of `node`, if it loads only our values at `at` and constants by channel.
std::optional<Expr> StencilLink::adopt(const Expr& root, const Node& node, const Indices& at,
                                       int channel_loop) {
  const Shape& shape = conv().output()->shape();
  const size_t parameters = parameters_.size();
  std::optional<Expr> adopted = without_loads(root, [&](const Expr& load) -> std::optional<Expr> {
    const Value& value = *node.inputs[load.slot()];
    if (formulas_.contains(value.id))
      return loads_from(load, shape, at) ? std::optional(formulas_.at(value.id)) : std::nullopt;
    std::optional<Tensor> values = by_channel(load, value, channel_loop, shape[1]);
    if (!values) return std::nullopt;
    parameters_.push_back(*std::move(values));
    return Stencil::parameter(static_cast<int>(parameters_.size()) - 1);
  });
  if (!adopted) parameters_.resize(parameters);
  return adopted;
}

void StencilLink::take_map(Node& node) {
  const auto* map = node.op.as<ops::Map>();
  if (map == nullptr || node.output()->type != conv().output()->type) return;
  const std::optional<Expr> formula = adopt(map->body, node, counters(map->type.shape), 1);
  if (!formula) return;
  formulas_.emplace(node.output()->id, *formula);
  nodes_.push_back(&node);
}

bool StencilLink::take_reduce(Node& node) {
  const auto* reduce = node.op.as<ops::Reduce>();
  if (reduce == nullptr || node.output()->dtype() != DType::f32) return false;
  const Nest& nest = reduce->loops;
  Shape pixels = conv().output()->shape();
  const Dim channels = std::exchange(pixels[1], 1);
  std::optional<Indices> at = same_place(pixels, nest.shape, counters(nest.shape));
  if (!at || nest.window != Shape{channels} || !nest.across.empty() ||
      totals_.size() + nest.statistics.size() > most_totals_of_filter ||
      !without_loads(nest.body, [](const Expr& /*load*/) { return std::nullopt; }))
    return false;
  (*at)[1] = Dim::index(nest.rank(), channels);

  std::vector<Statistic> totals;
  for (const auto& [reduction, element] : nest.statistics) {
    const bool needs_earlier = std::ranges::count(post_order(element), Expr::Kind::result, &Expr::kind) > 0;
    if (needs_earlier || element.type() != DType::f32) return false;
    const std::optional<Expr> adopted = adopt(element, node, *at, nest.rank());
    if (!adopted) return false;
    totals.push_back({reduction, *adopted});
  }
  reducers_.push_back(&node);
  totals_.insert(totals_.end(), totals.begin(), totals.end());
  return true;
}

Value* StencilLink::exit() const {
  const auto is_read_outside = [&](const Node* node) { return is_read_beyond(*node->output(), formulas_); };
  const bool has_one = std::ranges::count_if(nodes_, is_read_outside) == 1;
  return (has_one ? *std::ranges::find_if(nodes_, is_read_outside) : nodes_.front())->output();
}

Stencil::Filter StencilLink::filter(const Value& step, bool reduces) const {
  return {conv().op.as<ops::Conv>()->window, static_cast<int>(parameters_.size()), formulas_.at(step.id),
          reduces ? totals_ : std::vector<Statistic>()};
}

void StencilLink::fill(int64_t channel, std::span<float> columns) const {
  const Stencil::Filter own = filter(*conv().output(), false);
  const int64_t lines = own.window[0].size;
  const int64_t taps = own.window[1].size;
  for (int64_t line = 0; line < lines; ++line) {
    std::ranges::copy(weights_.values<float>().subspan((channel * lines + line) * taps, taps),
                      columns.begin() + line * own.line_columns());
  }
  for (int64_t column = own.weight_columns(); const Tensor& parameter : parameters_)
    columns[column++] = parameter.values<float>()[channel];
}

}  // namespace camshaft::passes
