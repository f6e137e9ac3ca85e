#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace camshaft::testing {

/// A convolutional network over one input, "x", of odd sizes. The seed decides everything.
struct RandomCnn {
  std::string model;
  std::vector<int64_t> shape;
  std::string moves;  // What it is made of, in words.

  /// Every fourth seed gives a U-Net.
  static RandomCnn of(unsigned seed);
  static bool is_u_net(unsigned seed) { return seed % 4 == 0; }
};

}  // namespace camshaft::testing
