// Lays out a product's operands as the main loop reads them.
#pragma once

#include "cpu/product_loop.h"

namespace camshaft::cpu {

/// There is a bias for each group of a convolution. A matrix product has one, unless the loop `adds_128`:
/// then it has one for each matrix of its second factor.
ProductOperands pack_operands(const plan::Problem& problem, const Panels& panels, int threads);

}  // namespace camshaft::cpu
