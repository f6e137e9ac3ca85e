#include "plan/program.h"

#include <algorithm>

namespace camshaft::plan {

Sizes Program::budget_sizes() const {
  Sizes sizes = signature.usual_sizes();
  if (!is_budgeted_at_most) return sizes;
  // A bound beyond this comes from a type's limits, not from anyone's intent.
  constexpr int64_t largest_meant = int64_t{1} << 30;
  for (size_t number = 0; const Symbol& symbol : signature.symbols) {
    int64_t& size = sizes[number++];
    if (symbol.most) {
      size = std::clamp(symbol.most->evaluate(sizes), symbol.range.least, symbol.range.most);
    } else if (!symbol.measured && !symbol.formula.empty()) {
      if (symbol.stage == 0)
        size = std::clamp(symbol.formula.evaluate(sizes), symbol.range.least, symbol.range.most);
    } else if (!symbol.measured && symbol.range.most <= largest_meant) {
      size = symbol.range.most;
    }
  }
  return sizes;
}

}  // namespace camshaft::plan
