#include "passes/view_chain.h"

#include "ir/origins.h"
#include "ops/views.h"
#include "passes/rewriter.h"

namespace camshaft::passes {

std::optional<ViewChain> ViewChain::ending_with(const Value* value) {
  constexpr int most_views = 4;
  ViewChain chain = {value->producer, counters(value->shape()), {}};
  for (int views = 0; views <= most_views && chain.maker != nullptr; ++views) {
    add_origins(chain.origins, chain.maker->origins);
    if (!ops::is_view(chain.maker->op)) return chain;
    const Value* input = chain.maker->inputs[0];
    if (input->only_user() == nullptr) break;
    chain.at = chain.maker->nest().body.at(chain.at).plain_indices().value();
    chain.maker = input->producer;
  }
  return std::nullopt;
}

bool shuffles_rows(const Node& node) {
  const auto* transpose = node.op.is<ops::Reshape>() ? made_by<ops::Transpose>(node.inputs[0]) : nullptr;
  if (transpose == nullptr || made_by<ops::Reshape>(node.inputs[0]->producer->inputs[0]) == nullptr)
    return false;
  const Shape& from = node.inputs[0]->shape();
  const Shape& to = node.output()->shape();
  return !to.empty() && to.size() < from.size() && to.back() == from.back() &&
         transpose->order.back() == std::ssize(from) - 1;
}

}  // namespace camshaft::passes
