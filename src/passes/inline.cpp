#include <algorithm>

#include "ops/map.h"
#include "ops/reduce.h"
#include "ops/views.h"
#include "passes/codes.h"
#include "passes/fusion.h"
#include "passes/rules.h"
#include "passes/view_chain.h"

namespace camshaft::passes {
namespace {

/// The site's node with its loads of `producer`'s output replaced by `producer`'s own body.
Value* inline_producer(const Site& site, const Node& producer) {
  const Node& reader = site.node();
  const Value* value = producer.output();
  const std::vector<Expr> loads = loads_of(value, reader);
  const auto is_plain = [](const Expr& load) { return load.plain_indices().has_value(); };
  if (loads.empty() || !std::ranges::all_of(loads, is_plain) || !fit_together(reader, producer))
    return nullptr;

  Fusion fusion(reader);
  const Expr body = fusion.adopt(producer.nest().body, producer);
  Expr element = ops::is_view(producer.op) ? body : as_stored(body, value->dtype());
  const Indices own_position = counters(value->shape());
  const auto element_for = [&](const Expr& load) {
    const Indices at = load.plain_indices().value();
    if (at == own_position && value->shape() == reader.output()->shape()) return element;
    // Outside the tensor the load gave zero, whatever the body would give there.
    const Expr valid = inside(at, value->shape());
    const Expr zero = Expr::number(0, load.type());
    return valid == Expr::literal(false) ? zero : select(valid, element.at(at), zero);
  };
  const Op op = reader.op.with_expressions(
      [&](const Expr& root) { return fusion.replace_loads(root, value, element_for); });
  return fusion.finish(site, op, producer);
}

/// How many times `reader` loads an element of `value`.
double evaluations(const Site& site, const Node& reader, const Value* value) {
  const auto* reduce = reader.op.as<ops::Reduce>();
  const double outputs = site.count(reader.output()->shape());
  if (reduce == nullptr) return outputs * static_cast<double>(loads_of(value, reader).size());
  const auto loads_in = [&](const Expr& root) {
    return static_cast<double>(loads_of(value, reader, root).size());
  };
  double total = outputs * loads_in(reduce->loops.body);
  for (const Statistic& statistic : reduce->loops.statistics)
    total += outputs * site.count(reduce->loops.window) * loads_in(statistic.element);
  return total;
}

/// Whether `reader` reads `value` only in its expressions.
bool only_loads(const Node* reader, const Value* value) {
  if (!reader->op.is<ops::Map>() && !is_anchor(reader->op)) return false;
  return std::ranges::count(std::span(reader->inputs).first(own_inputs(reader->op)), value) == 0;
}

bool should_inline(const Site& site, const Node& map) {
  const Value* value = map.output();
  const Expr& body = map.op.as<ops::Map>()->body;
  if (body.kind() == Expr::Kind::load && body.plain_indices()) return true;

  // Anything more is worth it only if the tensor then need not be stored at all.
  constexpr size_t most_readers = 4;
  if (value->output_uses > 0 || value->users.size() > most_readers) return false;
  double total = 0;
  for (const Node* reader : value->users) {
    if (!only_loads(reader, value)) return false;
    total += evaluations(site, *reader, value);
  }
  // Each of several readers would fetch all that the Map fetches.
  const auto is_large = [&](const Value* input) {
    return site.count(input->shape()) >= site.count(value->shape());
  };
  if (value->only_user() == nullptr && std::ranges::count_if(map.inputs, is_large) > 1) return false;
  return is_worth_recomputing(site, map, total);
}

/// Layout gives an epilogue a view as strides, and a load in place is the kind that fast tactics do best.
bool should_read_through(const Node& reader, const Node& view) {
  if (reader.op.is<ops::Map, ops::Reduce>() || !reads_in_place(reader, view.output()) || shuffles_rows(view))
    return true;
  const Value* source = view.inputs[0];
  return source->constant || (made_by<ops::Map>(source) != nullptr && source->only_user() != nullptr);
}

Value* inline_first(const Site& site, const std::function<bool(const Node& producer)>& is_wanted) {
  const Node& reader = site.node();
  if (!reader.op.is<ops::Map>() && !is_anchor(reader.op)) return nullptr;
  for (const Value* input : std::span(reader.inputs).subspan(own_inputs(reader.op))) {
    if (input->producer == nullptr || !is_wanted(*input->producer)) continue;
    if (Value* fused = inline_producer(site, *input->producer)) return fused;
  }
  return nullptr;
}

}  // namespace

Value* inline_map(const Site& site) {
  return inline_first(site,
                      [&](const Node& node) { return node.op.is<ops::Map>() && should_inline(site, node); });
}

Value* inline_dequantize(const Site& site) {
  return inline_first(
      site, [](const Node& node) { return node.op.is<ops::Dequantize>() && !node.inputs[0]->constant; });
}

Value* inline_view(const Site& site) {
  return inline_first(site, [&](const Node& node) {
    return ops::is_view(node.op) && should_read_through(site.node(), node);
  });
}

}  // namespace camshaft::passes
