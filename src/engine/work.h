// What a step has to compute and move, whatever its tactic.
#pragma once

#include <string>
#include <vector>

#include "ir/signature.h"
#include "plan/problem.h"

namespace camshaft::engine {

/// A product of sizes. It is worked out in floating point, so that it cannot overflow.
struct Amount {
  double factor = 0;
  Shape open;

  [[nodiscard]] Amount times(std::span<const Dim> sizes) const;
  [[nodiscard]] double at(const Sizes& sizes) const;
  void fields(auto& archive) { archive(factor, open); }
};

/// Plain data, which an engine file stores.
struct Work {
  /// The bytes of one operand that the step touches: the lesser of the two.
  struct Traffic {
    Amount whole;
    Amount reached;

    void fields(auto& archive) { archive(whole, reached); }
  };

  bool is_known = false;   // False if its sizes depend on the data.
  std::string arithmetic;  // The fastest precision that its products may use.
  std::vector<Amount> flop;
  std::vector<Traffic> traffic;
  uint64_t part = 0;  // In a tiled graph. The sizes are then those of one tile.

  [[nodiscard]] double flop_at(const Sizes& sizes) const;
  [[nodiscard]] double bytes_at(const Sizes& sizes) const;
  void fields(auto& archive) { archive(is_known, arithmetic, flop, traffic, part); }
};

Work work_of(const plan::Problem& problem, const Signature& signature);

}  // namespace camshaft::engine
