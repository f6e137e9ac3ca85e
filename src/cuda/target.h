#pragma once

#include <limits>
#include <string>
#include <string_view>

#include "camshaft/options.h"

namespace camshaft::cuda {

/// What tactics need to know about a GPU.
struct Target {
  static constexpr int oldest_sm = 75;

  std::string name;
  int sm = 0;  // 86 for sm_86.
  int multiprocessors = 0;
  int shared_per_block = 0;
  int shared_per_multiprocessor = 0;
  KernelFamily newest_kernels = KernelFamily::wgmma;
  int nvrtc = std::numeric_limits<int>::max();  // 1204 for 12.4. The newest, until a compiler is loaded.
  bool is_integrated = false;                   // Its memory is the host's.

  /// The shared memory that a block may take if this many are to fit on one multiprocessor.
  [[nodiscard]] int shared_for_each_of(int blocks) const;
  /// Why a family cannot be used here, or "".
  [[nodiscard]] std::string objection_to(KernelFamily family) const;
};

/// A typical GPU of an architecture such as "sm_87".
Target target_named(std::string_view architecture);
Target target_of_device(int ordinal);

}  // namespace camshaft::cuda
