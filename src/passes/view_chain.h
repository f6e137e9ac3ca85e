#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace camshaft::passes {

/// The node behind a few views, if nothing else reads its result or any of theirs.
struct ViewChain {
  const Node* maker;
  Indices at;                        // In the maker's result, for each element at the chain's end.
  std::vector<std::string> origins;  // Of the maker and the views.

  /// The chain that ends with `value`, which may have any readers. It has no views if `value` is none.
  static std::optional<ViewChain> ending_with(const Value* value);
};

/// Whether it is a Reshape that merges axes which a Transpose has just reordered, and leaves each row whole,
/// as cutting a picture into windows does. Strides can seldom express that.
bool shuffles_rows(const Node& node);

}  // namespace camshaft::passes
