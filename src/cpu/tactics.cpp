#include "cpu/tactics.h"

#include <array>

#include "cpu/patches.h"
#include "cpu/simd.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/product_of.h"

namespace camshaft::cpu {

std::span<const plan::Tactic<Kernel, Target>> tactics() {
  static constexpr auto all = std::to_array<plan::Tactic<Kernel, Target>>({
      {"pool", offer_pool},
      {"depthwise", offer_depthwise},
      {"winograd", offer_winograd},
      {"direct", offer_direct},
#ifdef CAMSHAFT_HAS_ONEDNN
      {"onednn", offer_onednn},
#endif
      {"attention", offer_attention},
      {"stencil", offer_stencil},
      {"recurrence", offer_recurrence},
      {"sort", offer_sort},
      {"scan", offer_scan},
      {"scatter", offer_scatter},
      {"suppress", offer_suppress},
      {"roi_align", offer_roi_align},
      {"determinant", offer_determinant},
      {"histogram", offer_histogram},
      {"delta_rule", offer_delta_rule},
      {"general", offer_general},
  });
  return all;
}

double usual_count(const plan::Problem& problem, std::span<const Dim> shape) {
  double count = 1;
  for (const Dim& extent : shape) count *= static_cast<double>(problem.at_usual(extent));
  return count;
}

double usual_vectors(const plan::Problem& problem) {
  return usual_count(problem, problem.nest().extents()) / static_cast<double>(simd::products().lanes);
}

std::optional<plan::Decline> decline_unusual(DType dtype, const ops::Window& window) {
  if (arithmetic_type(dtype) != DType::f32)
    return plan::decline("computes in {}, needs f32", arithmetic_type(dtype));
  if (window.size() > Patches::most_window_axes)
    return plan::decline("has {} spatial axes, needs at most {}", window.size(), Patches::most_window_axes);
  return std::nullopt;
}

std::optional<plan::Decline> decline_unusual_product(const Op& op) {
  const auto* const conv = op.as<ops::Conv>();
  return decline_unusual(ops::product_of(op)->operands, conv != nullptr ? conv->window : ops::Window());
}

std::optional<plan::Decline> decline_unless_floats_or_bytes(const plan::Problem& problem) {
  const DType first = problem.inputs[0].dtype();
  if (const auto* const pool = problem.op.as<ops::Pool>())
    return decline_unusual(is_byte(first) ? DType::f32 : first, pool->window);
  if (ops::product_of(problem.op)->operands != DType::i8) return decline_unusual_product(problem.op);
  if (const DType second = problem.inputs[1].dtype(); !is_byte(first) || second != DType::i8)
    return plan::decline("multiplies {} by {}, needs i8 or u8 by i8", first, second);
  const auto* const conv = problem.op.as<ops::Conv>();
  return conv != nullptr ? decline_unusual(DType::f32, conv->window) : std::nullopt;
}

std::optional<plan::Decline> decline_unless_channel_vectors(const plan::Operand& input) {
  const Dim& channels = input.shape()[1];
  const int64_t lanes = simd::products().lanes;
  if (!channels.is_constant()) return plan::decline("the number of channels is open");
  if (channels.value() < lanes)
    return plan::decline("has {} channels, needs {} to fill a vector", channels, lanes);
  if (input.strides[1] != 1) return plan::decline("the input's channels are not contiguous");
  return std::nullopt;
}

}  // namespace camshaft::cpu
