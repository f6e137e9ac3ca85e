#include "cuda/tactics/tactics.h"

#include <array>

namespace camshaft::cuda {

plan::Field<Kernel> gather_offers(const Problem& problem, const Target& target) {
  // clang-format off
  static constexpr auto tactics = std::to_array<plan::Tactic<Kernel, Target>>({
      {"wgmma", offer_wgmma_product},
      {"wgmma_halo", offer_wgmma_halo},
      {"mma", offer_mma_product},
      {"mma_halo", offer_mma_halo},
      {"stem", offer_stem},
      {"plain", offer_plain_product},
      {"window", offer_window},
      {"conv_pair", offer_conv_pair},
      {"stencil", offer_stencil},
      {"wgmma_attention", offer_wgmma_attention},
      {"attention", offer_attention},
      {"recurrence", offer_recurrence},
      {"sort", offer_sort},
      {"scan", offer_scan},
      {"scatter", offer_scatter},
      {"suppress", offer_suppress},
      {"roi_align", offer_roi_align},
      {"determinant", offer_determinant},
      {"histogram", offer_histogram},
      {"delta_rule", offer_delta_rule},
      {"loops", offer_loops},
  });
  // clang-format on
  return plan::gather_offers<Kernel, Target>(tactics, problem, target);
}

}  // namespace camshaft::cuda
