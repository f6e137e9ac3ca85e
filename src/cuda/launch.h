// How to start a compiled kernel, as plain data: an engine file stores these, and loading one decides
// nothing.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cuda/driver.h"
#include "ir/dim_encoding.h"
#include "ir/shape.h"

namespace camshaft::cuda {

/// A tensor as Hopper's copy engine sees it: four axes, innermost first.
struct TensorMapLayout {
  int operand = 0;
  int element_bytes = 2;  // Elements of four are floats, which the copy rounds to TF32.
  Shape sizes;
  Shape strides;      // In elements, for all but the innermost axis.
  int box_width = 0;  // In elements. It is also the swizzle's width.
  int box_rows = 0;
  int box_lines = 1;  // Of a plain box, along the third axis.
  int row_hop = 1;    // From one row of a plain box to the next.

  // For gathering a convolution's windows (im2col); x before y. Empty for plain boxes.
  Shape first_corner;
  Shape last_corner;  // From the far edge.
  std::vector<int> hops;

  void fields(auto& archive) {
    archive(operand, element_bytes, sizes, strides, box_width, box_rows, box_lines, row_hop, first_corner,
            last_corner, hops);
  }
};

/// A kernel takes one struct: tensor maps, then pointers, then 64-bit sizes, then 32-bit sizes. Operands are
/// numbered as the problem's inputs, then its output, then the constants that the tactic prepared, then its
/// scratch.
struct Launch {
  std::string entry;
  Dim blocks;  // None means that there is nothing to do.
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;
  std::vector<TensorMapLayout> maps;
  std::vector<int> pointers;
  Shape wide_sizes;
  Shape narrow_sizes;
  Dim passes = 1;  // If there are several, the last of the narrow sizes counts them.

  void fields(auto& archive) {
    archive(entry, blocks, threads, shared_bytes, cluster, maps, pointers, wide_sizes, narrow_sizes, passes);
  }
};

/// A launch at particular sizes and addresses.
struct Call {
  api::Function function = nullptr;
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  unsigned cluster = 1;
  int passes = 0;                    // None if there is nothing to do.
  std::vector<std::byte> arguments;  // For each pass in turn.

  /// Reuses this call's memory, so that rebinding allocates nothing.
  void bind(const Launch& launch, api::Function compiled, const Sizes& sizes,
            std::span<const api::Pointer> operands);
  /// With `overlap`, it may begin its set-up while the kernel before it is still running.
  void enqueue(api::Stream stream, bool overlap) const;
  void enqueue_pass(int pass, api::Stream stream, bool overlap) const;
  void replace_pass(int pass, api::GraphExec graph, api::GraphNode node) const;

  bool operator==(const Call&) const = default;

 private:
  [[nodiscard]] void* arguments_of(int pass) const;
};

}  // namespace camshaft::cuda
