#pragma once

#include "ops/window.h"

namespace camshaft::ops {

/// How many of the taps for output position `at` fall in `[begin, end)`.
inline Dim taps_within(const WindowAxis& axis, const Dim& at, const Dim& begin, const Dim& end) {
  const Dim first = axis.source(at, 0);
  return min(ceil_div(end - first, axis.dilation), axis.size) -
         max(ceil_div(begin - first, axis.dilation), 0);
}

}  // namespace camshaft::ops
