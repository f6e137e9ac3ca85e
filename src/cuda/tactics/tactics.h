// Every way to run a step on the GPU. Each tactic is a file here and a kernel in src/cuda/kernels.
#pragma once

#include "cuda/kernel.h"
#include "ops/conv.h"

namespace camshaft::cuda {

Offers offer_wgmma_product(const Problem& problem, const Target& target);
Offers offer_wgmma_halo(const Problem& problem, const Target& target);
Offers offer_mma_product(const Problem& problem, const Target& target);
Offers offer_mma_halo(const Problem& problem, const Target& target);
Offers offer_plain_product(const Problem& problem, const Target& target);
Offers offer_stem(const Problem& problem, const Target& target);
Offers offer_window(const Problem& problem, const Target& target);
Offers offer_conv_pair(const Problem& problem, const Target& target);
Offers offer_stencil(const Problem& problem, const Target& target);
Offers offer_wgmma_attention(const Problem& problem, const Target& target);
Offers offer_attention(const Problem& problem, const Target& target);
Offers offer_recurrence(const Problem& problem, const Target& target);
Offers offer_sort(const Problem& problem, const Target& target);
Offers offer_scan(const Problem& problem, const Target& target);
Offers offer_scatter(const Problem& problem, const Target& target);
Offers offer_suppress(const Problem& problem, const Target& target);
Offers offer_roi_align(const Problem& problem, const Target& target);
Offers offer_determinant(const Problem& problem, const Target& target);
Offers offer_histogram(const Problem& problem, const Target& target);
Offers offer_delta_rule(const Problem& problem, const Target& target);
Offers offer_loops(const Problem& problem, const Target& target);

plan::Field<Kernel> gather_offers(const Problem& problem, const Target& target);

/// Whether the stem kernel suits a convolution over this many channels. It takes any layout.
bool is_stem(const ops::Conv& conv, const Dim& channels);

}  // namespace camshaft::cuda
