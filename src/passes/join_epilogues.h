// One epilogue for products whose columns or filters are laid side by side.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "ir/graph.h"

namespace camshaft::passes {

struct JoinedEpilogue {
  Expr body;
  /// What it loads, by slot: a tensor that all the products read, or a new constant.
  std::vector<std::variant<Value*, Tensor>> inputs;
};

/// Nothing unless the epilogues have one form, and differ only in constants that vary at most by column. The
/// products must agree in shape but for their columns, which are constant. Slots count from `first_slot`.
std::optional<JoinedEpilogue> join_epilogues(std::span<Node* const> products, int first_slot);

}  // namespace camshaft::passes
