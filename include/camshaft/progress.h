#pragma once

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)
namespace camshaft {

enum class Severity : uint8_t { debug, info, warning };

struct Progress {
  std::string_view stage;  ///< For example "compiling kernels".
  int64_t done = 0;
  int64_t total = 0;
};

}  // namespace camshaft
#pragma GCC visibility pop
