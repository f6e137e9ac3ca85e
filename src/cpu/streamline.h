// Rewrites a dataflow to take fewer and narrower passes over each tile. No value changes.
#pragma once

#include "cpu/dataflow.h"

namespace camshaft::cpu {

/// Integers leave their 64-bit lanes wherever 32 bits or fewer give the same answer, and a multiplication,
/// an addition and a saturation in a row become one operation.
///
/// An integer result that no statistic of `flow` computes is a kernel's sum, and is read as an i32.
void streamline(Dataflow& flow);

}  // namespace camshaft::cpu
