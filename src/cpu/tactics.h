#pragma once

#include <span>

#include "cpu/kernel.h"
#include "ops/window.h"

namespace camshaft::cpu {

/// The general one is last.
std::span<const plan::Tactic<Kernel, Target>> tactics();

Offers offer_winograd(const plan::Problem& problem, const Target& target);
Offers offer_direct(const plan::Problem& problem, const Target& target);
Offers offer_pool(const plan::Problem& problem, const Target& target);
Offers offer_depthwise(const plan::Problem& problem, const Target& target);
Offers offer_onednn(const plan::Problem& problem, const Target& target);
Offers offer_attention(const plan::Problem& problem, const Target& target);
Offers offer_stencil(const plan::Problem& problem, const Target& target);
Offers offer_recurrence(const plan::Problem& problem, const Target& target);
Offers offer_sort(const plan::Problem& problem, const Target& target);
Offers offer_scan(const plan::Problem& problem, const Target& target);
Offers offer_scatter(const plan::Problem& problem, const Target& target);
Offers offer_suppress(const plan::Problem& problem, const Target& target);
Offers offer_roi_align(const plan::Problem& problem, const Target& target);
Offers offer_determinant(const plan::Problem& problem, const Target& target);
Offers offer_histogram(const plan::Problem& problem, const Target& target);
Offers offer_delta_rule(const plan::Problem& problem, const Target& target);
Offers offer_general(const plan::Problem& problem, const Target& target);

/// The CPU times nothing, so each tactic estimates the cycles that one core would take.
inline double microseconds(double cycles) {
  constexpr double cycles_to_start = 100;
  return (cycles_to_start + cycles) / 3000;
}

/// Weights come from main memory once in each run. Our own kernels prefetch them, which hides part of that.
constexpr double cycles_to_fetch_weight = 0.6;

/// The number of elements in `shape` at the problem's usual sizes.
double usual_count(const plan::Problem& problem, std::span<const Dim> shape);
/// How many vector operations the problem's innermost statement comes to, if every lane is used.
double usual_vectors(const plan::Problem& problem);

/// Why only the general tactic can take this element type or window, if that is so.
std::optional<plan::Decline> decline_unusual(DType dtype, const ops::Window& window);
std::optional<plan::Decline> decline_unusual_product(const Op& op);
/// The same for a tactic that also takes products and pools of bytes.
std::optional<plan::Decline> decline_unless_floats_or_bytes(const plan::Problem& problem);
/// Why a kernel cannot load whole vectors of this input's channels, if that is so.
std::optional<plan::Decline> decline_unless_channel_vectors(const plan::Operand& input);

}  // namespace camshaft::cpu
