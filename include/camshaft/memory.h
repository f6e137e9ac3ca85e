#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace camshaft {

/// An intermediate tensor that holds memory at the peak.
struct LiveTensor {
  std::string node;  ///< The last ONNX node whose work is in it; empty if it has none.
  std::string type;  ///< Such as "f16[1,64,56,56]". Of the part written last, if it joins several.
  size_t bytes = 0;
};

/// A part of the model that runs piece by piece.
struct TiledRegion {
  std::vector<std::string> nodes;
  std::string split;  ///< A crop and its whole, such as "[1,3,64,80] of [1,3,640,640]".
  int64_t tiles = 0;
  bool streamed = false;  ///< Its inputs and outputs may stay on the host.
};

/// What an engine and one context take, in bytes. Open sizes count at the most of their range if the engine
/// was given a budget, and otherwise as usual.
struct MemoryReport {
  size_t budget = 0;              ///< 0 if there is none: the device is not here, and none was given.
  bool budget_was_given = false;  ///< Otherwise it is what was free.

  size_t weights = 0;
  size_t activations = 0;  ///< The arena of intermediate tensors.
  size_t workspace = 0;    ///< What kernels need for themselves, and to run side by side.
  size_t staging = 0;      ///< A GPU's copies of inputs and outputs, if all of those are on the host.
  size_t overhead = 0;     ///< Kernels, the driver's rounding, and copies of the model in the same memory.

  size_t peak_live = 0;             ///< The largest sum of tensors alive together: the least for an arena.
  std::optional<size_t> peak_step;  ///< Where that is, in `Engine::steps()`.
  std::vector<LiveTensor> live_at_peak;  ///< The largest first.
  std::vector<TiledRegion> tiling;

  [[nodiscard]] size_t total() const { return weights + activations + workspace + staging + overhead; }
};

}  // namespace camshaft
#pragma GCC visibility pop
