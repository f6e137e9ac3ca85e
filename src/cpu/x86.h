// What x86 processors have for multiplying bytes, and Highway does not know of.
#pragma once

#include "cpu/simd.h"

namespace camshaft::cpu::x86 {

/// Whether `vpdpbusd` exists for vectors of this many sums, given that such vectors do.
bool has_vnni(int64_t lanes);

/// Null unless the processor has AMX and this process may use it. The first call asks Linux for leave.
const simd::Multiplier* amx();

}  // namespace camshaft::cpu::x86
