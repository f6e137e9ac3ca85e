#pragma once

#include "camshaft/roofline.h"
#include "cuda/target.h"

namespace camshaft::cuda {

/// From the architecture and the highest clocks that the driver reports. What it does not report is left out.
Peaks peaks_of_device(int ordinal, const Target& target);

}  // namespace camshaft::cuda
