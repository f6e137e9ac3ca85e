// Keeps tensors as codes through whatever only moves or picks their elements.
#include <algorithm>
#include <cmath>

#include "ir/queries.h"
#include "ops/map.h"
#include "ops/pool.h"
#include "ops/views.h"
#include "ops/whole_view.h"
#include "passes/codes.h"
#include "passes/fusion.h"
#include "passes/storage.h"

namespace camshaft::passes {
namespace {

bool has_positive_scale(const ops::Grid& grid) {
  const auto scale = static_cast<float>(number_of(grid.scale).value_or(0));
  return scale > 0 && std::isnormal(scale) && grid.zero.constant();
}

/// Grids that only a run reveals are never taken to be the same.
bool is_same_grid(const ops::Grid& a, const ops::Grid& b) {
  return has_positive_scale(a) && number_of(a.scale) == number_of(b.scale) &&
         number_of(a.zero) == number_of(b.zero);
}

/// A maximum with no epilogue. No window may lie wholly in the padding, where no code stands for the result.
bool picks_maxima(const Node& node) {
  const auto* pool = node.op.as<ops::Pool>();
  const auto meets_input = [](const ops::WindowAxis& axis) {
    return proven_less(max(axis.pad_before, axis.pad_after), axis.dilation == 1 ? axis.size : 1);
  };
  return pool != nullptr && pool->reduction == Reduction::max &&
         pool->epilogue.kind() == Expr::Kind::result && std::ranges::all_of(pool->window, meets_input);
}

/// A Map each of whose elements is one of `source`'s, or zero.
struct Picking {
  Value* source;
  Expr load;
  Expr is_kept;  // Elsewhere the element is zero.

  [[nodiscard]] bool fills_zeros() const { return is_kept != Expr::literal(true); }
};

/// A cast between floats counts as one, at the cost of its rounding.
std::optional<Picking> picking_of(const Node& node) {
  const auto* map = node.op.as<ops::Map>();
  if (map == nullptr) return std::nullopt;
  Expr load = map->body;
  Expr is_kept = Expr::literal(true);
  if (load.is_call(Fn::select) && number_of(load.operands()[2]) == 0) {
    is_kept = load.operands()[0];
    load = Expr(load.operands()[1]);
  }
  if (load.kind() == Expr::Kind::cast && load.target() == DType::f16) load = Expr(load.operands()[0]);
  if (load.kind() != Expr::Kind::load || load.type() != map->body.type()) return std::nullopt;
  Value* source = node.inputs[load.slot()];
  const bool keeps_type =
      source->dtype() == map->type.dtype ||
      (load.type() == DType::f32 && !is_small(map->type.dtype) && !is_small(source->dtype()));
  if (!keeps_type || loads_of(source, node).size() != 1 || !loads_of(source, node, is_kept).empty())
    return std::nullopt;
  return Picking{source, load, is_kept & inside(load.operands(), source->shape())};
}

/// What `map` makes of `codes` in place of its source. Its zeros become `zero`, which loads nothing.
Value* pick_codes(const Site& site, const Node& map, const Picking& picking, Value* codes, const Expr& zero) {
  const Shape& shape = map.output()->shape();
  if (shape == codes->shape() && picking.load.plain_indices() == counters(shape) && !picking.fills_zeros())
    return codes;
  ops::Builder builder(site.graph(), map.origins, &site.node());
  return builder.map({codes->dtype(), shape}, [&](ops::Operands& in, const Indices& /*at*/) {
    std::vector<Expr> indices;
    for (const Expr& index : picking.load.operands()) indices.push_back(loaded_through(in, index, map));
    Expr code = in.load(codes, indices);
    const bool load_suffices =
        number_of(zero) == 0 && picking.is_kept == inside(picking.load.operands(), codes->shape());
    if (!picking.fills_zeros() || load_suffices) return code;
    return select(loaded_through(in, picking.is_kept, map), code, zero.cast_to(code.type()));
  });
}

/// The site's view, Concat or Pool, or one upstream of it, over codes.
Value* move_codes(const Site& site, const Node& mover, std::vector<Value*> codes) {
  const Op op =
      mover.op.with_expressions([&](const Expr& /*epilogue*/) { return Expr::result(0, codes[0]->dtype()); });
  return ops::Builder(site.graph(), mover.origins, &site.node()).add(op, std::move(codes));
}

/// `conversion` once more, for `first` and on `grid`.
Value* dequantize_like(const Site& site, const Node& conversion, Value* first, ops::Grid grid) {
  std::vector<Value*> inputs = conversion.inputs;
  inputs[0] = first;
  return site.add(ops::Dequantize{site.output()->dtype(), std::move(grid)}, std::move(inputs),
                  std::array{&conversion});
}

Value* sink_through_map(const Site& site) {
  const std::optional<Picking> picking = picking_of(site.node());
  const auto* dequantize = picking ? made_by<ops::Dequantize>(picking->source) : nullptr;
  if (dequantize == nullptr) return nullptr;
  const ops::Grid& grid = dequantize->grid;
  const std::optional<Indices> at = picking->load.plain_indices();
  if ((!at && grid.index_mask() != 0) || (picking->fills_zeros() && !grid.zero.constant())) return nullptr;
  const Node& conversion = *picking->source->producer;
  return dequantize_like(site, conversion,
                         pick_codes(site, site.node(), *picking, conversion.inputs[0], grid.zero),
                         at ? grid.at(*at) : grid);
}

/// Whether `node` gives codes of its inputs unchanged, whatever they mean.
bool passes_codes(const Node& node) {
  if (ops::is_view(node.op) || node.op.is<ops::Concat>() || picks_maxima(node)) return true;
  const std::optional<Picking> picking = node.inputs.size() == 1 ? picking_of(node) : std::nullopt;
  return picking && !picking->fills_zeros();
}

/// The values that hold the same codes as `start`. Empty unless all of those come from a Quantize and end in
/// a Dequantize, with zero points that are numbers.
std::vector<Value*> closed_family(Value* start, std::vector<bool>& seen) {
  std::vector<Value*> family;
  const auto admit = [&](Value* value) {
    if (!seen[value->id]) family.push_back(value);
    seen[value->id] = true;
  };
  admit(start);
  bool is_closed = true;
  for (size_t visited = 0; visited < family.size();) {
    const Value* value = family[visited++];
    is_closed = is_closed && value->output_uses == 0 && value->dtype() == start->dtype();
    if (const auto* quantize = made_by<ops::Quantize>(value)) {
      is_closed = is_closed && quantize->grid.zero.constant();
    } else if (value->producer != nullptr && passes_codes(*value->producer)) {
      std::ranges::for_each(value->producer->inputs, admit);
    } else {
      is_closed = false;
    }
    for (const Node* user : value->users) {
      if (const auto* dequantize = user->op.as<ops::Dequantize>()) {
        is_closed = is_closed && dequantize->grid.zero.constant() &&
                    std::ranges::count(std::span(user->inputs).subspan(1), value) == 0;
      } else if (passes_codes(*user)) {
        admit(user->output());
      } else {
        is_closed = false;
      }
    }
  }
  return is_closed ? family : std::vector<Value*>();
}

template <class Conversion>
void shift_zero(Node& node, Conversion conversion, double shift) {
  conversion.grid.zero = conversion.grid.zero + shift;
  node.op = std::move(conversion);
}

}  // namespace

void choose_signedness(Graph& graph) {
  std::vector<bool> seen(graph.value_count());
  for (const Node& node : graph.nodes()) {
    const auto* quantize = node.op.as<ops::Quantize>();
    if (quantize == nullptr || (quantize->dtype != DType::i8 && quantize->dtype != DType::u8)) continue;
    const DType other = quantize->dtype == DType::i8 ? DType::u8 : DType::i8;
    const double shift = other == DType::u8 ? 128 : -128;
    if (number_of(quantize->grid.zero) != -shift) continue;
    for (Value* value : closed_family(node.output(), seen)) {
      value->type.dtype = other;
      value->producer->op = storing(value->producer->op, other);
      if (const auto* source = made_by<ops::Quantize>(value))
        shift_zero(*value->producer, ops::Quantize{other, source->grid, source->precision}, shift);
      for (Node* user : value->users) {
        if (const auto* dequantize = user->op.as<ops::Dequantize>()) shift_zero(*user, *dequantize, shift);
      }
    }
  }
}

Value* cancel_requantization(const Site& site) {
  const auto* quantize = site.node().op.as<ops::Quantize>();
  const auto* dequantize = quantize != nullptr ? made_by<ops::Dequantize>(site.node().inputs[0]) : nullptr;
  if (dequantize == nullptr || !is_same_grid(quantize->grid, dequantize->grid)) return nullptr;
  Value* codes = site.node().inputs[0]->producer->inputs[0];
  // Wider codes may not survive the roundings on the way, and saturating changes an infinity.
  const bool survives =
      is_float(codes->dtype()) ? codes->dtype() == DType::f8e4m3fn : size_of(codes->dtype()) == 1;
  return codes->dtype() == quantize->dtype && survives && quantize->precision != DType::bf16 ? codes
                                                                                             : nullptr;
}

Value* sink_dequantize(const Site& site) {
  const Node& node = site.node();
  if (node.op.is<ops::Map>()) return sink_through_map(site);
  const auto* first = node.inputs.empty() ? nullptr : made_by<ops::Dequantize>(node.inputs[0]);
  if (first == nullptr) return nullptr;
  const Node& conversion = *node.inputs[0]->producer;
  if (ops::is_view(node.op)) {
    return dequantize_like(site, conversion, move_codes(site, node, {conversion.inputs[0]}),
                           first->grid.at(node.nest().body.plain_indices().value()));
  }
  if (!node.op.is<ops::Concat>() && !picks_maxima(node)) return nullptr;

  std::vector<Value*> codes;
  for (const Value* part : node.inputs) {
    const auto* dequantize = made_by<ops::Dequantize>(part);
    if (dequantize == nullptr || !is_same_grid(dequantize->grid, first->grid)) return nullptr;
    if (codes.emplace_back(part->producer->inputs[0])->dtype() != codes[0]->dtype()) return nullptr;
  }
  return dequantize_like(site, conversion, move_codes(site, node, std::move(codes)), first->grid);
}

Value* hoist_quantize(const Site& site) {
  const Node& node = site.node();
  const auto* quantize = node.op.as<ops::Quantize>();
  if (quantize == nullptr || !has_positive_scale(quantize->grid)) return nullptr;
  const Node* mover = node.inputs[0]->producer;
  if (mover == nullptr || node.inputs[0]->only_user() == nullptr) return nullptr;
  const auto quantized = [&](Value* x) {
    return ops::Builder(site.graph(), node.origins, &site.node()).add(*quantize, {x});
  };
  // It must be able to join the step that makes what is moved.
  const auto is_private = [](const Value* x) { return x->producer != nullptr && x->only_user() != nullptr; };
  if (mover->op.is<ops::Concat>()) {
    const auto takes_step = [&](const Value* part) {
      return !part->constant && !is_private(part) && made_by<ops::Dequantize>(part) == nullptr;
    };
    if (std::ranges::count_if(mover->inputs, takes_step) > 1) return nullptr;
    std::vector<Value*> parts(mover->inputs.size());
    std::ranges::transform(mover->inputs, parts.begin(), quantized);
    return move_codes(site, *mover, std::move(parts));
  }
  if (const std::optional<Picking> picking = picking_of(*mover)) {
    const bool keeps_most = site.count(mover->output()->shape()) * 2 > site.count(picking->source->shape());
    if (!is_private(picking->source) || !keeps_most) return nullptr;
    return pick_codes(site, *mover, *picking, quantized(picking->source), quantize->grid.zero);
  }
  const bool can_cross = picks_maxima(*mover) || ops::is_whole_view(*mover, site.graph().signature());
  return can_cross && is_private(mover->inputs[0]) ? move_codes(site, *mover, {quantized(mover->inputs[0])})
                                                   : nullptr;
}

}  // namespace camshaft::passes
