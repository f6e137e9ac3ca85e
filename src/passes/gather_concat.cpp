#include <algorithm>

#include "ops/map.h"
#include "ops/views.h"
#include "passes/fusion.h"
#include "passes/rules.h"

namespace camshaft::passes {
namespace {

/// Whether it only moves one tensor's parts about, as a roll does. Each part would be a copy of its own.
bool shuffles_one_tensor(const Node& concat) {
  const Node* first = concat.inputs[0]->producer;
  return std::ranges::all_of(concat.inputs, [&](const Value* part) {
    return made_by<ops::Slice>(part) != nullptr && part->producer->inputs[0] == first->inputs[0];
  });
}

}  // namespace

Value* gather_concat(const Site& site) {
  // The Map computes every part at every position and keeps one, so it suits few parts, and pays only where
  // it joins its reader, where it replaces copies, or where launching costs more than moving the bytes.
  constexpr size_t most_parts = 4;
  constexpr double most_elements = 1 << 18;
  const Node& node = site.node();
  if (!node.op.is<ops::Concat>() || node.inputs.size() > most_parts) return nullptr;
  const double elements = site.count(site.output()->shape());
  const Node* reader = site.output()->only_user();
  const bool joins_reader = reader != nullptr && reader->op.is<ops::Map>();
  if (elements > most_elements && !joins_reader && !shuffles_one_tensor(node)) return nullptr;

  const auto takes_small_step = [&](const Value* part) {
    while (part->producer != nullptr && part->producer->op.is<ops::Reshape, ops::Transpose>() &&
           part->only_user() != nullptr)
      part = part->producer->inputs[0];
    if (part->producer == nullptr || part->producer->op.is<ops::Slice>()) return true;
    return part->producer->op.is<ops::Map>() && part->only_user() != nullptr &&
           is_worth_recomputing(site, *part->producer, elements);
  };
  if (!std::ranges::all_of(node.inputs, takes_small_step)) return nullptr;
  return site.replacement(ops::Map{site.output()->type, node.nest().body}, node.inputs);
}

}  // namespace camshaft::passes
